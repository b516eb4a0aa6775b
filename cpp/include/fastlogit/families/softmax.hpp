// The multinomial likelihood. Each class has an equation, and `y` holds class numbers.
// The Hessian is a sum over pairs of classes of X' diag(p_k p_l) X, so it reuses the same kernels.
#pragma once

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/kernels/classes.hpp"
#include "fastlogit/math/pointwise.hpp"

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

// The Hessian times v, from the rows' probabilities, stored row by row.
inline Vector softmax_product(Sweep& sweep, const double* probabilities, const Column& weights,
                              const Vector& v) {
  const Layout& layout = sweep.layout;
  const Index classes = v.size() / layout.terms;
  const ClassLayout by_class(layout, classes);
  const Vector slopes = by_class.slopes(v);
  const double cost = 2 * double(classes) * layout.product_cost();
  Vector total = sweep.sum({}, by_class.size(), cost, [&](Block& block, double* sums) {
    const kernels::Tile<double> tile = block.pack();
    ByClass z = by_class.scores(block, tile, slopes);
    PerRow weight;
    row_weights(weights, block.rows, weight);
    for (Index i = 0; i < block.rows.padded(); ++i) {
      const double* p = probabilities + block.rows[std::min(i, block.rows.count - 1)] * classes;
      double mean = 0;
      for (Index k = 0; k < classes; ++k) mean += p[k] * z[k][i];
      for (Index k = 0; k < classes; ++k) z[k][i] = weight[i] * p[k] * (z[k][i] - mean);
    }
    by_class.add_transposed(block, tile, z, sums);
  });
  return by_class.vector(total.data());
}

// An offset has one float a class, side by side. A hugely negative one rules a class out.
class Softmax : public Evaluator {
 public:
  // `rarest` is the share of the rarest class, and only guides sampling.
  Softmax(const Design& design, const Scaling& scaling, Team& team, const Response& response,
          Index classes, double rarest = 0)
      : Evaluator(design, scaling, team, response, classes),
        layout_(sweep.layout),
        classes_(classes),
        by_class_(layout_, classes),
        rarest_(rarest) {}

  std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const override {
    return std::make_unique<Softmax>(other, its, team, response, classes_, rarest_);
  }

  Sums evaluate(const Vector& coef, Measure measure, const Subsample& sample) override {
    const Vector slopes = by_class_.slopes(coef);
    const Index pairs = measure.kind ? classes_ * (classes_ - 1) / 2 : 0;
    const Index gram_at = gradient_at + by_class_.size(),
                size = gram_at + pairs * layout_.gram_size;
    const double cost = 2 * double(classes_) * layout_.product_cost() +
                        double(pairs) * layout_.gram_cost() / double(measure.stride);
    // With few dense terms, the exponentials take the time.
    const bool single = measure.single && shape.dense > 32;
    const Buffer<float> rounded = single ? by_class_.rounded(slopes) : Buffer<float>{};
    // Many classes make the sums as large as a Gram matrix, which wants long blocks.
    Sweep& blocks = classes_ > 4 ? sweep : sweep_for(measure, sample);
    Vector total = blocks.sum(sample, size, cost, [&](Block& block, double* sums) {
      ByClass p, residual(classes_);
      PerRow weight;
      row_weights(response.weights, block.rows, weight);
      const auto add_gradient = [&](auto tile, auto of_dense) {
        p = with_offsets(block.rows, by_class_.scores(block, tile, slopes, of_dense));
        const double curved = pointwise(block.rows, p, weight, residual, sums[loss_at]);
        by_class_.add_transposed(block, tile, residual, sums + gradient_at);
        return curved;
      };
      const double curved = single ? add_gradient(block.pack<float>(), rounded.data())
                                   : add_gradient(block.pack(), slopes.data());
      sums[curvature_at] += curved;
      if (!pairs || !sweep.sampled(block.rows, measure.stride)) return;
      sums[sampled_curvature_at] += curved;
      add_grams(block, p, weight, measure.kind, sums + gram_at);
    });
    Sums sums = common_sums(total, measure, sample);
    sums.curvature /= double(classes_), sums.single = single;
    (sums.gradient = by_class_.vector(&total[gradient_at])) *= double(sample.stride);
    if (pairs) sums.hessian = hessian(&total[gram_at], double(sample.stride) / sums.share);
    return sums;
  }

  std::unique_ptr<Curvature> curvature(const Vector& coef) override {
    const Vector slopes = by_class_.slopes(coef);
    Matrix p(classes_, shape.rows);
    sweep.each({}, double(classes_) * layout_.product_cost(), [&](Block& block) {
      ByClass z = scores(block, block.pack(), slopes);
      for (Index i = 0; i < block.rows.padded(); i += simd::lanes) softmax(z, i);
      for (Index i = 0; i < block.rows.count; ++i)
        for (Index k = 0; k < classes_; ++k) p(k, block.rows.first + i) = z[k][i];
    });
    return std::make_unique<ClassCurvature>(*this, std::move(p));
  }

  double unit_move() const override { return 4; }

  // Twice the most that a class's score moves against that of the likeliest class.
  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const Vector slopes = by_class_.slopes(coef), direction = by_class_.slopes(step);
    const double cost = 2 * double(classes_) * layout_.product_cost();
    return 2 * sweep.maximum({stride, {}}, cost, [&](Block& block) {
      const kernels::Tile<double> tile = block.pack();
      ByClass z = scores(block, tile, slopes), u = by_class_.scores(block, tile, direction);
      PerRow weight;
      row_weights(response.weights, block.rows, weight);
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
    if (kept < rows_needed() || kept * rarest_ < 4 * double(layout_.terms)) return {};
    Subsample sample;
    sample.stride = stride;
    return sample;
  }

 private:
  struct ClassCurvature : Curvature {
    ClassCurvature(Softmax& family, Matrix p)
        : sweep(family.classes_ > 4 ? family.sweep : family.light_sweep()),
          weights(family.response.weights),
          p(std::move(p)) {}

    Vector times(const Vector& v) override { return softmax_product(sweep, p.data(), weights, v); }

    Matrix moments() override {
      const ClassLayout by_class(sweep.layout, p.rows());
      const double cost = 2 * double(p.rows()) * sweep.layout.product_cost();
      Vector total = sweep.sum({}, 2 * by_class.size(), cost, [&](Block& block, double* sums) {
        ByClass variance(p.rows());
        PerRow weight;
        row_weights(weights, block.rows, weight);
        for (Index i = 0; i < block.rows.count; ++i) {
          const double* own = &p(0, block.rows.first + i);
          for (Index k = 0; k < p.rows(); ++k) variance[k][i] = weight[i] * own[k] * (1 - own[k]);
        }
        by_class.add_moments(block, variance, sums, sums + by_class.size());
      });
      Matrix found(2, sweep.layout.terms * p.rows());
      found.row(0) = by_class.vector(total.data());
      found.row(1) = by_class.vector(total.data() + by_class.size());
      return found;
    }

    Vector by_row() override { return weighted((p.array() * (1 - p.array())).colwise().sum()); }

    Vector weighted(Vector values) const {
      for (Index i = 0; weights && i < values.size(); ++i) values[i] *= weights[i];
      return values;
    }

    Sweep& sweep;
    const Column weights;
    const Matrix p;  // Classes by rows.
  };

  ByClass scores(Block& block, kernels::Tile<double> tile, const Vector& slopes) const {
    return with_offsets(block.rows, by_class_.scores(block, tile, slopes));
  }

  ByClass with_offsets(const Rows& rows, ByClass z) const {
    for (Index i = 0; response.offset && i < rows.count; ++i) {
      const auto* offset = static_cast<const float*>(response.offset.address(rows[i]));
      for (Index k = 0; k < classes_; ++k) z[k][i] += offset[k];
    }
    return z;
  }

  // Turns the scores `p` into probabilities. Adds to the loss, and returns the trace of the rows'
  // curvature.
  double pointwise(const Rows& block, ByClass& p, PerRow& weight, ByClass& residual,
                   double& total) const {
    const Index rows = block.padded();
    PerRow y, others;
    response.y.copy<double>(block, y);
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

  void add_grams(Block& block, ByClass& p, PerRow& weight, Measure::Kind kind, double* gram) const {
    const double floor = kind == Measure::exact ? 0 : std::exp(-rough_saturation);
    for (Index k = 1; k < classes_; ++k) {
      for (Index l = 0; l < k; ++l, gram += layout_.gram_size) {
        PerRow both;
        for (Index i = 0; i < block.rows.padded(); i += simd::lanes) {
          const simd::Doubles product = simd::load(p[k] + i) * simd::load(p[l] + i);
          simd::store(both + i,
                      product < floor ? simd::Doubles{} : product * simd::load(weight + i));
        }
        kind == Measure::exact ? block.add_gram<double>(both, gram)
                               : block.add_gram<float>(both, gram);
      }
    }
  }

  Matrix hessian(const double* gram, double scale) const {
    const Index n = layout_.terms;
    Matrix hessian = Matrix::Zero(shape.size(), shape.size());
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
  const Index classes_;
  const ClassLayout by_class_;
  const double rarest_;
};

}  // namespace fastlogit
