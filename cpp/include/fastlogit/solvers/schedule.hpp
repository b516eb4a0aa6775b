// Whether a rough Hessian pays, and on how many rows. This decides only how fast a fit is.
#pragma once

#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

// Whether the exact Hessian takes more than a few microseconds.
inline bool is_large(const Layout& layout) {
  return double(layout.design.rows) * layout.gram_cost() > 5000;
}

// With a few entries a row, as factors have, the exact Hessian costs little more than a gradient.
inline bool saves_on_curvature(const Layout& layout) {
  return is_large(layout) &&
         (layout.terms == layout.dense || layout.gram_cost() > 4 * layout.product_cost());
}

inline double sampling_error(const Objective& objective, Index stride) {
  const Evaluator& model = objective.evaluator;
  return std::sqrt(double(model.size() * (stride - 1)) / double(model.sweep.layout.design.rows));
}

// The thinnest sample worth taking. A rare flag needs more rows, and its count shows on the
// diagonal of an earlier Hessian.
inline Index widest_stride(const Objective& objective, const Sums& earlier) {
  const Layout& layout = objective.evaluator.sweep.layout;
  const double rows = double(layout.design.rows);
  const double rarest = rows * earlier.hessian.diagonal().minCoeff() / earlier.curvature;
  return Index(std::min({rarest / 500, rows / double(90 * layout.terms), 16.0}));
}

// What a rough Hessian of one row in `stride` costs beside a pass, its factoring included.
inline double hessian_in_passes(const Objective& objective, Index stride) {
  const Layout& layout = objective.evaluator.sweep.layout;
  const double size = double(objective.evaluator.size()), classes = size / double(layout.terms);
  const double measuring = layout.gram_cost() * std::max(classes - 1, 1.0) / double(2 * stride);
  const double factoring = 0.03 * size * size * double(layout.terms) / double(layout.design.rows);
  return (measuring + factoring) / (2 * layout.product_cost());
}

// Whether to take a few more steps, if `max_iter` has room, in exchange for fewer Hessians. With
// several classes, an old one is too hard to confirm a stop with.
inline bool spares_hessians(const Objective& objective, Index stride, const Run& run) {
  return objective.evaluator.size() == objective.evaluator.sweep.layout.terms &&
         objective.options.max_iter - run.iterations() > 50 &&
         hessian_in_passes(objective, stride) > 1;
}

// A thinner sample is cheaper to measure, and leaves more passes to make. Each pass shrinks the
// decrement by about the Hessian's error: that of sampling, and that of the distance still to go.
inline Index cheapest_stride(const Objective& objective, double decrement, Index widest) {
  const auto cost = [&](Index stride) {
    const double rate = std::min(1.2 * sampling_error(objective, stride) + 4 * decrement, 0.5);
    const double goal = objective.options.tol / std::sqrt(double(stride));
    // Confirming the stop reads the sample again.
    return hessian_in_passes(objective, stride) + 1 / double(stride) +
           std::log(goal / decrement) / std::log(rate);
  };
  Index stride = 1;
  while (2 * stride <= widest && (decrement > 0.05 || cost(2 * stride) < cost(stride))) stride *= 2;
  return stride;
}

}  // namespace fastlogit
