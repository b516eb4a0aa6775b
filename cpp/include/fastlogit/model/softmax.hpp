// The multinomial likelihood. Each class has a block of coefficients, and `y` holds class numbers.
// The Hessian is a sum over pairs of classes of X' diag(p_k p_l) X, so it reuses the same kernels.
#pragma once

#include "fastlogit/model/binomial.hpp"
#include "fastlogit/model/classes.hpp"

namespace fastlogit {

// Turns one vector of rows from scores into probabilities, and returns log(sum(exp(score))).
FASTLOGIT_INLINE simd::Doubles softmax(ByClass& z, Index i) {
  simd::Doubles top = simd::load(z[0] + i), total{};
  for (PerRow& score : z) top = simd::max(top, simd::load(score + i));
  for (PerRow& score : z) {
    const simd::Doubles odds = simd::exp_negative(simd::load(score + i) - top);
    simd::store(score + i, odds);
    total += odds;
  }
  const simd::Doubles share = 1 / total;
  for (PerRow& odds : z) simd::store(odds + i, simd::load(odds + i) * share);
  return top - simd::log_unit(share);
}

class Softmax : public Evaluator {
 public:
  // `rarest` is the share of the rarest class, and only guides sampling.
  Softmax(Sweep& sweep, const Response& response, Index classes, double rarest = 0)
      : Evaluator(sweep),
        layout_(sweep.layout),
        response_(response),
        classes_(classes),
        by_class_(layout_, classes),
        rarest_(rarest) {}

  Index size() const override { return classes_ * layout_.terms; }

  Sums evaluate(const Vector& coef, Curvature curvature, const Subsample& sample) override {
    const Vector slopes = by_class_.slopes(coef);
    const Index pairs = curvature.kind ? classes_ * (classes_ - 1) / 2 : 0;
    const Index gram_at = gradient_at + by_class_.size(),
                size = gram_at + pairs * layout_.gram_size;
    const double cost = 2 * double(classes_) * layout_.product_cost() +
                        double(pairs) * layout_.gram_cost() / double(curvature.stride);
    Vector total = sweep.sum(sample, size, cost, [&](Block& block, double* sums) {
      const kernels::Tile<double> tile = block.pack();
      ByClass p = by_class_.scores(block, tile, slopes), residual(classes_);
      PerRow weight;
      row_weights(response_.weights, block.rows, weight);
      const double curved = pointwise(block.rows, p, weight, residual, sums[loss_at]);
      by_class_.add_transposed(block, tile, residual, sums + gradient_at);
      sums[curvature_at] += curved;
      if (!pairs || !sweep.sampled(block.rows, curvature.stride)) return;
      sums[sampled_curvature_at] += curved;
      add_grams(block, p, weight, curvature.kind, sums + gram_at);
    });
    Sums sums = common_sums(total, curvature, sample);
    sums.curvature /= double(classes_);
    (sums.gradient = by_class_.vector(&total[gradient_at])) *= double(sample.stride);
    if (pairs) sums.hessian = hessian(&total[gram_at], double(sample.stride) / sums.share);
    return sums;
  }

  // Twice the most that a class's score moves against that of the likeliest class.
  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const Vector slopes = by_class_.slopes(coef), direction = by_class_.slopes(step);
    const double cost = 2 * double(classes_) * layout_.product_cost();
    return 2 * sweep.maximum({stride, {}}, cost, [&](Block& block) {
      const kernels::Tile<double> tile = block.pack();
      ByClass z = by_class_.scores(block, tile, slopes),
              u = by_class_.scores(block, tile, direction);
      PerRow weight;
      row_weights(response_.weights, block.rows, weight);
      double largest = 0;
      for (Index i = 0; i < block.rows.count; ++i) {
        Index top = 0;
        for (Index k = 1; k < classes_; ++k) top = z[k][i] > z[top][i] ? k : top;
        for (Index k = 0; k < classes_ && weight[i] > 0; ++k) {
          const double move = std::abs(u[k][i] - u[top][i]);
          if (z[top][i] - z[k][i] - move < saturation) largest = std::max(largest, move);
        }
      }
      return largest;
    });
  }

  std::optional<Subsample> subsample(Index stride) override {
    const double kept = double(layout_.design.rows) / double(stride);
    if (kept < rows_needed(layout_) || kept * rarest_ < 4 * double(layout_.terms)) return {};
    Subsample sample;
    sample.stride = stride;
    return sample;
  }

 private:
  // Turns the scores `p` into probabilities. Adds to the loss, and returns the trace of the rows'
  // curvature.
  double pointwise(const Rows& block, ByClass& p, PerRow& weight, ByClass& residual,
                   double& total) const {
    const Index rows = block.padded();
    PerRow y, others;
    response_.y.copy<double>(block, y);
    simd::Doubles loss{}, curved{};
    for (Index i = 0; i < rows; i += simd::lanes) {
      const simd::Doubles label = simd::load(y + i), w = simd::load(weight + i);
      simd::Doubles own{}, rest{};
      for (Index k = 0; k < classes_; ++k) own = label == double(k) ? simd::load(p[k] + i) : own;
      loss += w * (softmax(p, i) - own);
      for (Index k = 0; k < classes_; ++k) {
        const simd::Doubles probability = simd::load(p[k] + i);
        rest += label == double(k) ? simd::Doubles{} : probability;
        curved += w * probability * (1 - probability);
      }
      simd::store(others + i, rest);  // 1 - p would lose the digits of a well-fitted row.
    }
    for (Index k = 0; k < classes_; ++k) {
      for (Index i = 0; i < rows; i += simd::lanes)
        simd::store(residual[k] + i, simd::load(weight + i) * (simd::load(y + i) == double(k)
                                                                   ? -simd::load(others + i)
                                                                   : simd::load(p[k] + i)));
    }
    total += simd::sum(loss);
    return simd::sum(curved);
  }

  void add_grams(Block& block, ByClass& p, PerRow& weight, Curvature::Kind kind,
                 double* gram) const {
    const double floor = kind == Curvature::exact ? 0 : std::exp(-rough_saturation);
    for (Index k = 1; k < classes_; ++k) {
      for (Index l = 0; l < k; ++l, gram += layout_.gram_size) {
        PerRow both;
        for (Index i = 0; i < block.rows.padded(); i += simd::lanes) {
          const simd::Doubles product = simd::load(p[k] + i) * simd::load(p[l] + i);
          simd::store(both + i,
                      product < floor ? simd::Doubles{} : product * simd::load(weight + i));
        }
        kind == Curvature::exact ? block.add_gram<double>(both, gram)
                                 : block.add_gram<float>(both, gram);
      }
    }
  }

  Matrix hessian(const double* gram, double scale) const {
    const Index n = layout_.terms;
    Matrix hessian = Matrix::Zero(size(), size());
    for (Index k = 1; k < classes_; ++k) {
      for (Index l = 0; l < k; ++l, gram += layout_.gram_size) {
        const Matrix pair = scale * layout_.gram(gram);
        hessian.block(k * n, l * n, n, n) = hessian.block(l * n, k * n, n, n) = -pair;
        hessian.block(k * n, k * n, n, n) += pair;
        hessian.block(l * n, l * n, n, n) += pair;
      }
    }
    return hessian;
  }

  const Layout& layout_;
  const Response response_;
  const Index classes_;
  const ClassLayout by_class_;
  const double rarest_;
};

}  // namespace fastlogit
