// The multinomial likelihood. Each class has a block of coefficients, and `y` holds class numbers.
// The Hessian is a sum over pairs of classes of X' diag(p_k p_l) X, so it reuses the same kernels.
#pragma once

#include "fastlogit/model/binomial.hpp"

namespace fastlogit {

// One number for each class and each row of a block.
using ByClass = std::vector<PerRow>;

class ClassSlopes {
 public:
  ClassSlopes(const Layout& layout, const Vector& coef) {
    for (Index first = 0; first < coef.size(); first += layout.terms)
      slopes_.push_back(layout.slopes(coef.segment(first, layout.terms)));
    has_reference_ = slopes_.size() > 1 && slopes_[0].isZero(0);
  }

  ByClass scores(Block& block) const {
    ByClass z(slopes_.size());
    for (std::size_t k = has_reference_; k < z.size(); ++k) block.product(slopes_[k].data(), z[k]);
    return z;
  }

 private:
  std::vector<Vector> slopes_;
  bool has_reference_;  // Whether the first class scores zero.
};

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
        rarest_(rarest) {}

  Index size() const override { return classes_ * layout_.terms; }

  Sums evaluate(const Vector& coef, Curvature curvature, const Subsample& sample) override {
    const ClassSlopes slopes(layout_, coef);
    const Index pairs = curvature.kind ? classes_ * (classes_ - 1) / 2 : 0;
    const Index gram_at = gradient_at + classes_ * layout_.vector_size;
    const double cost = 2 * double(classes_) * layout_.product_cost() +
                        double(pairs) * layout_.gram_cost() / double(curvature.stride);
    const Vector total = sweep.sum(sample, gram_at + pairs * layout_.gram_size, cost,
                                   [&](Block& block, double* sums) {
                                     ByClass p = slopes.scores(block);
                                     PerRow weight;
                                     row_weights(response_.weights, block.rows, weight);
                                     const double curved = add_gradient(block, p, weight, sums);
                                     sums[curvature_at] += curved;
                                     if (!pairs || !sweep.sampled(block.rows, curvature.stride))
                                       return;
                                     sums[sampled_curvature_at] += curved;
                                     add_grams(block, p, weight, curvature.kind, sums + gram_at);
                                   });
    Sums sums = common_sums(total, curvature, sample);
    sums.curvature /= double(classes_);
    sums.gradient.resize(size());
    for (Index k = 0; k < classes_; ++k)
      sums.gradient.segment(k * layout_.terms, layout_.terms) =
          double(sample.stride) * layout_.vector(&total[gradient_at + k * layout_.vector_size]);
    if (pairs) sums.hessian = hessian(&total[gram_at], double(sample.stride) / sums.share);
    return sums;
  }

  // Twice the most that a class's score moves against that of the likeliest class.
  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const ClassSlopes slopes(layout_, coef), direction(layout_, step);
    const double cost = 2 * double(classes_) * layout_.product_cost();
    return 2 * sweep.maximum({stride, {}}, cost, [&](Block& block) {
      ByClass z = slopes.scores(block), u = direction.scores(block);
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
  // Turns the scores `p` into probabilities. Returns the trace of the rows' curvature.
  double add_gradient(Block& block, ByClass& p, PerRow& weight, double* sums) const {
    const Index rows = block.rows.padded();
    PerRow y, others, residual;
    response_.y.copy<double>(block.rows, y);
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
        simd::store(residual + i, simd::load(weight + i) * (simd::load(y + i) == double(k)
                                                                ? -simd::load(others + i)
                                                                : simd::load(p[k] + i)));
      block.add_transposed(residual, sums + gradient_at + k * layout_.vector_size);
    }
    sums[loss_at] += simd::sum(loss);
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
  const double rarest_;
};

}  // namespace fastlogit
