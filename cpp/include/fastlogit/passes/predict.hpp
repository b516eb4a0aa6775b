// Outputs with one number a row.
#pragma once

#include "fastlogit/families/binomial.hpp"
#include "fastlogit/families/softmax.hpp"

namespace fastlogit {

// Writes X b + offset, or its sigmoid. Returns whether every log-odds was finite.
inline bool predict(Sweep& sweep, const Vector& coef, const Column& offset, bool probability,
                    double* out) {
  const Vector slopes = sweep.layout.slopes(coef);
  std::atomic<bool> finite{true};
  sweep.each({}, sweep.layout.product_cost() + 1, [&](Block& block) {
    PerRow z;
    block.ahead.hurry();
    log_odds(block, slopes, offset, z);
    simd::Doubles zeros{};
    for (Index i = 0; i < block.rows.padded(); i += simd::lanes) {
      zeros += simd::load(z + i) * 0;
      if (probability) simd::store(z + i, simd::sigmoid(simd::load(z + i)));
    }
    if (simd::sum(zeros) != 0) finite = false;
    std::copy_n(z.values, block.rows.count, out + block.rows.first);
  });
  return finite;
}

// The same for several classes: their scores or probabilities, row by row.
inline bool predict_classes(Sweep& sweep, const Vector& coef, bool probability, double* out) {
  const Index classes = coef.size() / sweep.layout.terms;
  const ClassLayout by_class(sweep.layout, classes);
  // One product needs no packing.
  const bool single = classes == 2 && coef.head(sweep.layout.terms).isZero(0);
  const Vector slopes =
      single ? sweep.layout.slopes(coef.tail(sweep.layout.terms)) : by_class.slopes(coef);
  std::atomic<bool> finite{true};
  sweep.each({}, double(classes) * sweep.layout.product_cost(), [&](Block& block) {
    block.ahead.hurry();
    ByClass z = single ? ByClass(2) : by_class.scores(block, block.pack(), slopes);
    if (single) block.product(slopes.data(), z[1]);
    if (!Buffer<double>::Map(z.back(), block.rows.count).allFinite()) finite = false;
    for (Index i = 0; probability && i < block.rows.padded(); i += simd::lanes) softmax(z, i);
    for (Index k = 0; k < classes; ++k) {
      double* to = out + block.rows.first * classes + k;
      for (const double *from = z[k], *end = from + block.rows.count; from != end; to += classes)
        *to = *from++;
    }
  });
  return finite;
}

// out[i] = function(z[i]), with the sweep of a design that has rows and no columns.
template <class Out, class Function>
void transform(Sweep& sweep, const Column& z, Out* out, Function function) {
  sweep.each({}, 1, [&](Block& block) {
    PerRow scratch;
    const double* from = z.read(block.rows, scratch.values);
    for (Index i = 0; i < block.rows.padded(); i += simd::lanes)
      simd::store(scratch + i, function(simd::load(from + i)));
    std::copy_n(scratch.values, block.rows.count, out + block.rows.first);
  });
}

// The weighted sum of loss(y[i], prediction[i]).
template <class Loss>
double total_loss(Sweep& sweep, const Response& response, const Column& prediction, Loss loss) {
  return sweep.sum({}, 1, 2, [&](Block& block, double* sum) {
    PerRow y, weight, scratch;
    response.y.copy<double>(block.rows, y);
    row_weights(response.weights, block.rows, weight);
    const double* from = prediction.read(block.rows, scratch.values);
    simd::Doubles total{};
    for (Index i = 0; i < block.rows.padded(); i += simd::lanes)
      total += simd::portion(simd::load(weight + i), loss(simd::load(y + i), simd::load(from + i)));
    *sum += simd::sum(total);
  })[0];
}

}  // namespace fastlogit
