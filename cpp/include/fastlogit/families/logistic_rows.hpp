// A block of logistic outcomes: what the binomial, ordinal and absorbed families are made of.
#pragma once

#include "fastlogit/kernels/block.hpp"
#include "fastlogit/math/pointwise.hpp"

namespace fastlogit {

// z = X b + offset
inline void log_odds(Block& block, const Vector& slopes, const Column& offset, double* z) {
  block.product(slopes.data(), z);
  if (!offset) return;
  PerRow scratch;
  const double* shift = offset.read(block.rows, scratch.values);
  for (Index i = 0; i < block.rows.padded(); i += simd::lanes)
    simd::add_to(z + i, simd::load(shift + i));
}

// From log-odds to each row's weighted residual y - p and curvature p (1 - p). Adds to the loss and
// returns the sum of the curvatures.
//
// Without weights, the sum of log(1 + t) is one logarithm of a product. Carrying the product less
// one keeps its relative accuracy when every t is tiny.
template <bool Weighted>
double logistic_rows(Block& block, const double* z, const double* y, const double* weight,
                     double* residual, double* curvature, double& loss) {
  simd::Doubles summed{}, product{}, curved{};
  const Index count = block.rows.padded();
  PerRow tails;  // In a loop of their own: one long chain a row would stall the processor.
  for (Index i = 0; i < count; i += simd::lanes) {
    if (i % 8 == 0) block.ahead.step();
    simd::store(tails + i, simd::Logistic::tail(simd::load(z + i)));
  }
  for (Index i = 0; i < count; i += simd::lanes) {
    const simd::Logistic row(simd::load(z + i), simd::load(tails + i));
    const simd::Doubles share = simd::load(y + i);
    const simd::Doubles w = Weighted ? simd::load(weight + i) : simd::splat(1);
    summed += w * (Weighted ? row.hinge(share) + simd::log1p_unit(row.t) : row.hinge(share));
    if (!Weighted) product = product * (1 + row.t) + row.t;
    curved += w * row.curvature();
    simd::store(residual + i, w * row.residual(share));
    simd::store(curvature + i, w * row.curvature());
  }
  double all_lanes = 0;
  for (int lane = 0; lane < simd::lanes; ++lane)
    all_lanes = all_lanes * (1 + product[lane]) + product[lane];
  loss += simd::sum(summed) + std::log1p(all_lanes);
  return simd::sum(curved);
}

// The largest |u| among a block's rows that have weight and are not certain to stay beyond
// `saturation`.
inline double largest_live_move(const Rows& rows, const double* z, const double* u,
                                const double* weight, double saturation) {
  simd::Doubles largest{};
  for (Index i = 0; i < rows.padded(); i += simd::lanes) {
    const simd::Doubles move = simd::load(weight + i) > 0 ? simd::abs(simd::load(u + i)) : 0;
    largest = simd::abs(simd::load(z + i)) - move < saturation ? simd::max(largest, move) : largest;
  }
  return simd::maximum(largest);
}

// Zeroes the curvature of the rows that a rough Hessian leaves out.
inline void drop_saturated(const Rows& rows, const double* z, double saturation, double* weight) {
  for (Index i = 0; i < rows.padded(); i += simd::lanes) {
    const auto live = simd::abs(simd::load(z + i)) < saturation;
    simd::store(weight + i, live ? simd::load(weight + i) : simd::Doubles{});
  }
}

}  // namespace fastlogit
