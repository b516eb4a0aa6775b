// The conditional logit: the likelihood of which rows are a set's events, given how many are. Its
// gradient is -X'(y - p), where p is each row's chance of being one, and its Hessian is the
// covariance of the events' total x. With one event, that is a softmax over the set.
#pragma once

#include "fastlogit/families/differenced.hpp"
#include "fastlogit/families/set_outcomes.hpp"

namespace fastlogit {

// A set's rows share one weight, except that a row of weight zero is not in the set. The intercept
// has no effect and must be held. Its place in the Hessian has the total curvature, as a yardstick.
class Conditional : public Evaluator {
 public:
  Conditional(const Design& design, const Scaling& scaling, Team& team, const Response& response,
              Sets sets)
      : Evaluator(design, scaling, team, response, 1),
        layout_(sweep.layout),
        spans_(sweep, sets),
        members_(team.size()) {}

  std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const override {
    return std::make_unique<Conditional>(other, its, team, response, spans_.sets);
  }

  Sums evaluate(const Vector& coef, Measure measure, const Subsample& sample) override {
    return evaluate(coef, measure, sample, nullptr, nullptr);
  }

  // Also writes each row's weighted residual and variance, where there is a place for them.
  Sums evaluate(const Vector& coef, Measure measure, const Sample& sample, double* residuals,
                double* variances) {
    const Vector slopes = layout_.slopes(coef);
    const Index terms = layout_.terms, width = round_up(terms, simd::lanes);
    const Index gram_at = gradient_at + layout_.vector_size,
                cross_at = gram_at + RowGram<double>::size(terms);
    const double cost = 2 * layout_.product_cost() + 10 +
                        (measure.kind ? 2 * layout_.gram_cost() / double(measure.stride) : 0);
    const Index size = measure.kind ? cross_at + width * width : gram_at;
    const Vector total = spans_.sum(sample.stride, size, cost, [&](Span& span, double* sums) {
      SetOutcomes& sets = members_[span.member].read(span, slopes, response);
      const bool measured = measure.kind && Sample::choose(span.number / measure.stride,
                                                           measure.stride) == span.number;
      sets.take_odds();
      const kernels::Tile<double> x = measured ? span.terms() : kernels::Tile<double>{};
      const auto solve = [&](auto gram) {
        const double curved = sets.solve(x, gram, sums + cross_at);
        if (measured) gram.add_to(sums + gram_at), sums[sampled_curvature_at] += curved;
        sums[curvature_at] += curved;
      };
      measure.kind == Measure::exact ? solve(RowGram<double>(span, 7, terms))
                                     : solve(RowGram<float>(span, 7, measured ? terms : 0));
      sums[loss_at] += sets.loss();
      span.each_block([&](Block& block, Index at) {
        block.add_transposed(sets.residual + at, sums + gradient_at);
      });
      if (residuals) std::copy_n(sets.residual, span.rows.count, residuals + span.rows.first);
      if (variances) std::copy_n(sets.variance, span.rows.count, variances + span.rows.first);
    });
    const double scale = double(sample.stride);
    Sums sums = common_sums(total, measure, sample);
    sums.gradient = -scale * layout_.vector(&total[gradient_at]);
    if (!measure.kind) return sums;
    const auto cross = Matrix::Map(&total[cross_at], width, width).topLeftCorner(terms, terms);
    sums.hessian = scale / sums.share *
                   (RowGram<double>::matrix(&total[gram_at], terms) + cross + cross.transpose());
    sums.hessian(0, 0) = sums.curvature;
    return sums;
  }

  std::unique_ptr<Curvature> curvature(const Vector& coef) override {
    Vector variances(shape.rows);
    evaluate(coef, {}, {}, nullptr, variances.data());
    auto found =
        std::make_unique<DifferencedCurvature>(*this, coef, std::move(variances), Vector{});
    found->forget_means();
    return found;
  }

  double unit_move() const override { return 4; }

  // Twice the most that a row moves against the least likely of its set's likely events.
  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const Vector slopes = layout_.slopes(coef), direction = layout_.slopes(step);
    return 2 * spans_.maximum(stride, 2 * layout_.product_cost() + 4, [&](Span& span) {
      SetOutcomes& sets = members_[span.member].read(span, slopes, response);
      span.each_block(
          [&](Block& block, Index at) { block.product(direction.data(), sets.residual + at); });
      return sets.largest_move(sets.residual, saturation);
    });
  }

  std::optional<Subsample> subsample(Index stride) override {
    if (double(spans_.sets.count) / double(stride) < rows_needed() / 2) return {};
    Subsample sample;
    sample.stride = stride;
    return sample;
  }

 private:
  const Layout& layout_;
  Spans spans_;
  std::vector<SetOutcomes> members_;
};

}  // namespace fastlogit
