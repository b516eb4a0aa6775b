// The logistic likelihood with an effect for each level of some factors. Those are the family's own
// coefficients, the first factor's first, and they leave the intercept nothing to do.
#pragma once

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/families/logistic_rows.hpp"
#include "fastlogit/passes/within.hpp"

namespace fastlogit {

// Its Hessian is that of the terms alone, with the effects eliminated. Only `Elimination` can take
// a step with it.
class Absorbed : public Evaluator {
 public:
  Absorbed(const Design& design, const Scaling& scaling, Team& team, const Response& response,
           Factors given)
      : Evaluator(design, scaling, team, response, 1, given.levels(), true),
        factors(std::move(given)),
        spans(sweep, factors.first),
        within(sweep, spans, factors),
        layout_(sweep.layout) {}

  Sums evaluate(const Vector& coef, Measure measure, const Subsample&) override {
    const Index terms = layout_.terms, later_at = gradient_at + layout_.vector_size;
    const Vector slopes = layout_.slopes(coef.head(terms));
    Vector gradient(shape.size());
    evaluated_ = coef, residuals_.resize(shape.rows), curvatures_.resize(shape.rows);
    const Vector total = spans.sum(
        1, later_at + factors.later_levels, 2 * layout_.product_cost() + 8,
        [&](Span& span, double* sums) {
          double *effect = effects(span, coef, 0), *residual = span.scratch(1),
                 *curvature = span.scratch(2);
          span.each_block([&](Block& block, Index at) {
            PerRow z, y, weight;
            predict(block, slopes, response.offset, effect + at, z);
            response.y.copy<double>(block.rows, y);
            row_weights(response.weights, block.rows, weight);
            sums[curvature_at] += logistic_rows<true>(block, z, y, weight, residual + at,
                                                      curvature + at, sums[loss_at]);
            block.add_transposed(residual + at, sums + gradient_at);
          });
          const auto [first, count, picked] = span.rows;
          span.each_set([&](Index set, Index at, Index rows) {
            gradient[terms + set] = -std::accumulate(residual + at, residual + at + rows, 0.0);
          });
          for (const std::int32_t* codes : factors.codes)
            for (Index i = 0; i < count; ++i) sums[later_at + codes[first + i]] -= residual[i];
          std::copy_n(residual, count, &residuals_[first]),
              std::copy_n(curvature, count, &curvatures_[first]);
        });
    Sums sums = common_sums(total, {}, {});
    gradient.head(terms) = -layout_.vector(&total[gradient_at]);
    gradient.tail(factors.later_levels) = total.tail(factors.later_levels);
    sums.gradient = std::move(gradient);
    if (measure.kind) eliminate(coef, 0, final_accuracy, 1), sums.hessian = hessian();
    return sums;
  }

  // Regresses the terms and the working residual on the factors, with the weights of Newton's step.
  // A row's weight is at least `floor` of its residual, which limits how far it can ask to move.
  bool eliminate(const Vector& coef, double floor, double accuracy, double target_accuracy) {
    if (evaluated_.size() == 0 || coef != evaluated_) evaluate(coef, {}, {});
    evaluated_.resize(0);
    spans.sum(1, 0, 2, [&](Span& span, double*) {
      auto r = residuals_.segment(span.rows.first, span.rows.count).array();
      auto w = curvatures_.segment(span.rows.first, span.rows.count).array();
      w = w.max(std::max(floor, 1e-14) * r.abs()), r /= w.max(1e-300);
    });
    return within.solve(curvatures_.data(), residuals_.data(), accuracy, target_accuracy);
  }

  // After `eliminate`. The intercept's place has the total curvature, as a yardstick.
  Matrix hessian() const {
    Matrix hessian = within.gram;
    hessian.row(0).setZero(), hessian.col(0).setZero(), hessian(0, 0) = within.squares[0];
    return hessian;
  }

  double largest_move(const Vector& coef, const Vector& step, Index, double saturation) override {
    const Vector slopes = layout_.slopes(coef.head(layout_.terms)),
                 direction = layout_.slopes(step.head(layout_.terms));
    return spans.maximum(1, 2 * layout_.product_cost() + 4, [&](Span& span) {
      const double *effect = effects(span, coef, 0), *shift = effects(span, step, 1);
      double largest = 0;
      span.each_block([&](Block& block, Index at) {
        PerRow z, u, weight;
        predict(block, slopes, response.offset, effect + at, z);
        predict(block, direction, {}, shift + at, u);
        row_weights(response.weights, block.rows, weight);
        largest = std::max(largest, largest_live_move(block.rows, z, u, weight, saturation));
      });
      return largest;
    });
  }

  std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const override {
    return std::make_unique<Absorbed>(other, its, team, response, factors);
  }

  std::unique_ptr<Curvature> curvature(const Vector&) override { return {}; }
  std::optional<Subsample> subsample(Index) override { return {}; }

  // The Hessian's error is the square of this, times the condition of the factors' own.
  static constexpr double final_accuracy = 1e-7;

  const Factors factors;
  Spans spans;
  Within within;

 private:
  // Each row's sum of them, in a slot of the span's scratch memory.
  double* effects(Span& span, const Vector& coef, std::size_t slot) const {
    double* sum = span.scratch(slot);
    const double *first = coef.data() + layout_.terms, *later = first + factors.first.count;
    span.each_set(
        [&](Index set, Index at, Index rows) { std::fill_n(sum + at, rows, first[set]); });
    for (const std::int32_t* codes : factors.codes)
      for (Index i = 0; i < span.rows.count; ++i) sum[i] += later[codes[span.rows.first + i]];
    std::fill(sum + span.rows.count, sum + span.rows.padded(), 0.0);
    return sum;
  }

  static void predict(Block& block, const Vector& slopes, const Column& offset,
                      const double* effect, double* z) {
    log_odds(block, slopes, offset, z);
    for (Index i = 0; i < block.rows.padded(); i += simd::lanes)
      simd::add_to(z + i, simd::load(effect + i));
  }

  const Layout& layout_;
  Vector evaluated_;  // Where the two below are from, until `eliminate` has changed them.
  Vector residuals_, curvatures_;
};

}  // namespace fastlogit
