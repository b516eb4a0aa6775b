// The logistic likelihood. With p = sigmoid(X b), one fused pass gives the log loss, its gradient
// -X'(y - p) and its Hessian X'WX, where W = p (1 - p).
#pragma once

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/families/logistic_rows.hpp"

namespace fastlogit {

// `y` holds each row's share of events, in [0, 1].
class Binomial : public Evaluator {
 public:
  // `event_rate` only guides sampling.
  Binomial(const Design& design, const Scaling& scaling, Team& team, const Response& response,
           double event_rate = 0.5)
      : Evaluator(design, scaling, team, response, 1),
        layout_(sweep.layout),
        event_rate_(event_rate) {}

  std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const override {
    return std::make_unique<Binomial>(other, its, team, response, event_rate_);
  }

  Sums evaluate(const Vector& coef, Measure measure, const Subsample& sample) override {
    const Vector slopes = layout_.slopes(coef);
    const Index gram_at = gradient_at + layout_.vector_size;
    const Index size = gram_at + (measure.kind ? layout_.gram_size : 0);
    const double cost = 2 * layout_.product_cost() +
                        (measure.kind ? layout_.gram_cost() / double(measure.stride) : 0);
    const Vector total =
        sweep_for(measure, sample).sum(sample, size, cost, [&](Block& block, double* sums) {
          PerRow z, residual, weight;
          log_odds(block, slopes, response.offset, z);
          const double curved = pointwise(block, sample, z, residual, weight, sums[loss_at]);
          block.add_transposed(residual, sums + gradient_at);
          sums[curvature_at] += curved;
          if (!measure.kind || !sweep.sampled(block.rows, measure.stride)) return;
          sums[sampled_curvature_at] += curved;
          if (measure.kind == Measure::exact) return block.add_gram<double>(weight, sums + gram_at);
          drop_saturated(block.rows, z, rough_saturation, weight);
          block.add_gram<float>(weight, sums + gram_at);
        });
    const double scale = double(sample.stride);
    Sums sums = common_sums(total, measure, sample);
    sums.gradient = -scale * layout_.vector(&total[gradient_at]);
    if (measure.kind) (sums.hessian = layout_.gram(&total[gram_at])) *= scale / sums.share;
    return sums;
  }

  std::unique_ptr<Curvature> curvature(const Vector& coef) override {
    const Vector slopes = layout_.slopes(coef);
    // At the null model, where most fits begin, there is no need to read X.
    if (!response.weights && !response.offset && coef.tail(shape.terms - 1).isZero(0)) {
      const simd::Doubles z = simd::splat(coef[0]);
      const double each = simd::Logistic(z, simd::Logistic::tail(z)).curvature()[0];
      return std::make_unique<RowCurvature>(light_sweep(), Vector::Constant(shape.rows, each));
    }
    Vector weights(shape.rows);
    light_sweep().each({}, layout_.product_cost() + 1, [&](Block& block) {
      PerRow z, weight;
      log_odds(block, slopes, response.offset, z);
      row_weights(response.weights, block.rows, weight);
      for (Index i = 0; i < block.rows.padded(); i += simd::lanes) {
        const simd::Logistic row(simd::load(z + i), simd::Logistic::tail(simd::load(z + i)));
        simd::store(weight + i, simd::load(weight + i) * row.curvature());
      }
      std::copy_n(weight.values, block.rows.count, &weights[block.rows.first]);
    });
    return std::make_unique<RowCurvature>(light_sweep(), std::move(weights));
  }

  // Newton's step from the null model is a least-squares fit, and falls short. Dividing it by
  // 1 - R^2 gives the estimate of linear discriminant analysis, which saves about one iteration.
  double first_length(double decrement) const override {
    return 1 / (1 - std::min(decrement * decrement, 0.5));
  }

  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const Vector slopes = layout_.slopes(coef), direction = layout_.slopes(step);
    return sweep_for({}, {stride, {}})
        .maximum({stride, {}}, 2 * layout_.product_cost(), [&](Block& block) {
          PerRow z, u, weight;
          log_odds(block, slopes, response.offset, z);
          block.product(direction.data(), u);
          row_weights(response.weights, block.rows, weight);
          return largest_live_move(block.rows, z, u, weight, saturation);
        });
  }

  std::optional<Subsample> subsample(Index stride) override {
    const double rows = double(layout_.design.rows), kept = rows / double(stride);
    const double rarer = rows * std::min(event_rate_, 1 - event_rate_), terms = double(shape.terms);
    if (kept < rows_needed() || rarer < 10 * terms) return {};
    Subsample sample;
    sample.stride = stride;
    if (rarer > 0.05 * rows)
      return rarer < 4 * terms * double(stride) ? std::nullopt : std::optional(sample);
    if (rare_rows_.empty()) find_rare_rows();
    const Index every = 1 + Index(4 * double(rare_rows_.size()) / kept);
    for (std::size_t k = 0; k < rare_rows_.size(); k += every)
      sample.extra.push_back(rare_rows_[k]);
    sample.rare_outcome = rare_outcome();
    sample.extra_weight = double(every) / double(stride);
    return sample;
  }

 private:
  struct RowCurvature : Curvature {
    RowCurvature(Sweep& sweep, Vector weights) : sweep(sweep), weights(std::move(weights)) {}

    Vector times(const Vector& v) override { return gram_product(sweep, {weights.data()}, v); }
    Matrix moments() override { return fastlogit::moments(sweep, {weights.data()}); }
    Vector by_row() override { return weights; }

    Sweep& sweep;
    const Vector weights;
  };

  int rare_outcome() const { return event_rate_ < 0.5; }

  void find_rare_rows() {
    const Index rows = layout_.design.rows, stride = response.y.stride;
    response.y.visit([&](auto y) {
      const auto common = std::decay_t<decltype(*y)>(1 - rare_outcome());
      for (Index i = 0; i < rows; ++i)
        if (y[i * stride] != common) rare_rows_.push_back(i);
    });
  }

  // As `logistic_rows`, with the weights that a sample gives its rows.
  double pointwise(Block& block, const Subsample& sample, const double* z, double* residual,
                   double* curvature, double& loss) const {
    const Rows& rows = block.rows;
    PerRow y, weight;
    response.y.copy<double>(rows, y);
    if (!response.weights && sample.rare_outcome < 0 && rows.count == rows.padded())
      return logistic_rows<false>(block, z, y, nullptr, residual, curvature, loss);
    row_weights(response.weights, rows, weight);
    if (sample.rare_outcome >= 0) {
      const double outcome = rows.picked ? sample.rare_outcome : 1 - sample.rare_outcome;
      const double factor = rows.picked ? sample.extra_weight : 1;
      for (Index i = 0; i < rows.count; ++i) {
        weight[i] *= factor * (1 - std::abs(y[i] - outcome));
        y[i] = outcome;
      }
    }
    return logistic_rows<true>(block, z, y, weight, residual, curvature, loss);
  }

  const Layout& layout_;
  const double event_rate_;
  std::vector<Index> rare_rows_;
};

}  // namespace fastlogit
