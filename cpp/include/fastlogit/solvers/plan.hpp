// Which steps to try, and what they cost. This decides how fast a fit is, and never its answer.
// Costs are rough times in nanoseconds on one core.
#pragma once

#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

namespace cost {

// The most coefficients in a matrix that a penalised fit forms: 32 MB, and a tenth of a second to
// factor.
constexpr Index largest_factored = 2000;

// How many coefficients can be solved for by factoring at every step: that takes size^3 / 30, which
// this keeps to a few passes. Below 125 it is too quick to matter.
inline Index affordable_size(const Shape& shape) {
  return Index(std::clamp(5 * std::cbrt(shape.entries() * double(shape.equations)), 125.0, 1000.0));
}

// A pass for the gradient, with the vector operations of an L-BFGS step. The constant keeps tiny
// problems on Newton's method, which takes fewer steps.
inline double gradient_step(const Shape& shape) {
  const double row = 1 + 0.15 * double(shape.dense) + 0.7 * shape.sparse_entries;
  return 7e4 + double(shape.equations * shape.rows) * row + 15 * double(shape.size());
}

// The Hessians of a whole fit, in gradient steps. It takes up to five, in float32, with a Gram
// matrix for each pair of equations. With over 250 rows a coefficient, one of a sample does.
inline double newton_in_steps(const Shape& shape) {
  const double size = double(shape.size()), rows = double(shape.rows);
  const double pairs = double(std::max<Index>(shape.equations * (shape.equations - 1) / 2, 1));
  const double hessian = pairs * rows * shape.gram_cost / 4 + 0.02 * size * size * size;
  return std::min(250 * size / rows, 5.0) * hessian / gradient_step(shape);
}

// Whitening the dense terms, in gradient steps. It is out of reach if that is the
// whole Hessian, or if the rows are too few to tell those terms apart.
inline double whitening_in_steps(const Shape& shape) {
  const double dense = double(shape.dense);
  if (shape.dense == shape.size() || shape.dense > shape.rows || shape.dense > largest_factored)
    return simd::infinity;
  const double measuring = double(shape.rows) * shape.gram_cost / 2;
  return (measuring + 0.06 * dense * dense * dense) / gradient_step(shape);
}

// A rough Hessian of one row in `stride` and its factoring, in passes.
inline double hessian_in_passes(const Shape& shape, Index stride) {
  const double size = double(shape.size());
  const double measuring =
      shape.gram_cost * double(std::max<Index>(shape.equations - 1, 1)) / double(2 * stride);
  const double factoring = 0.03 * size * size * double(shape.terms) / double(shape.rows);
  return (measuring + factoring) / (2 * shape.product_cost);
}

// Whether to take a few more steps in exchange for fewer Hessians. With several equations, an old
// one is too hard to confirm a stop with.
inline bool spares_hessians(const Shape& shape, Index stride) {
  return shape.equations == 1 && hessian_in_passes(shape, stride) > 1;
}

// The relative error of a Hessian from one row in `stride`.
inline double sampling_error(const Shape& shape, Index stride) {
  return std::sqrt(double(shape.size() * (stride - 1)) / double(shape.rows));
}

// The thinnest sample worth taking: 90 rows a term, and 500 of the rarest flag, whose count shows
// on the diagonal of an earlier Hessian.
inline Index widest_stride(const Shape& shape, const Matrix& hessian, double curvature) {
  const double rows = double(shape.rows), rarest = rows * hessian.diagonal().minCoeff() / curvature;
  return Index(std::max(1.0, std::min({rarest / 500, rows / double(90 * shape.terms), 16.0})));
}

// To confirm an optimum, a Hessian needs only two rows a coefficient.
inline Index confirming_stride(const Shape& shape) {
  return std::clamp<Index>(shape.rows / (2 * shape.size()), 1, 16);
}

// A thinner sample is cheaper to measure, and leaves more passes to make. Each pass shrinks the
// decrement by about the Hessian's error: that of sampling, and that of the distance still to go.
inline Index cheapest_stride(const Shape& shape, double decrement, double tol, Index widest) {
  const auto cost = [&](Index stride) {
    const double rate = std::min(1.2 * sampling_error(shape, stride) + 4 * decrement, 0.5);
    const double goal = tol / std::sqrt(double(stride));
    // Confirming the stop reads the sample again.
    return hessian_in_passes(shape, stride) + 1 / double(stride) +
           std::log(goal / decrement) / std::log(rate);
  };
  Index stride = 1;
  while (2 * stride <= widest && (decrement > 0.05 || cost(2 * stride) < cost(stride))) stride *= 2;
  return stride;
}

}  // namespace cost

enum class Way {
  row_space,
  limited_memory,
  sampled,
  reused,
  working_set,
  conjugate,
  elimination,
  exact
};

struct Stage {
  Way way;
  // For a working set, the most coefficients. For L-BFGS, the most steps in an iteration. For
  // conjugate gradients, the most products in a step.
  double limit = simd::infinity;
};

struct Plan {
  bool drops_empty_terms = false;
  bool starts_from_sample = false;
  std::vector<Stage> stages;
};

enum class Occasion {
  alone,
  on_path,   // Of penalties, on the same rows.
  factored,  // Only steps that hold a whole Hessian will do.
};

inline Plan plan(const Shape& shape, const Penalty& penalty, Occasion occasion) {
  if (shape.absorbs) return {false, false, {{Way::elimination}}};
  const bool smooth = !penalty.has_kinks(), may_iterate = occasion != Occasion::factored;
  const Index size = shape.size(), affordable = cost::affordable_size(shape);
  // L-BFGS needs some five iterations, so it loses once each costs a fifth of Newton's whole fit.
  const Stage limited_memory{Way::limited_memory, std::min(cost::newton_in_steps(shape) / 5, 50.0)};
  Plan plan;
  std::vector<Stage>& stages = plan.stages;

  // A lasso factors several times a step, and on long sparse rows it needs few passes.
  const bool is_text = penalty.l1.size() && shape.sparse_entries > double(8 + shape.dense);
  // Factoring would cost more than some hundred passes. Only a penalty makes it safe to do without.
  if (may_iterate && penalty.shrinks() &&
      size > std::min((is_text ? 1 : 2) * affordable, cost::largest_factored)) {
    plan.drops_empty_terms = shape.entries() < 4 * double(shape.terms);  // As with hashed features.
    // With more rows, the Hessians of their space cost more than the passes that they save.
    const bool few_rows = shape.rows * shape.equations <= std::min<Index>(1500, shape.terms / 4);
    if (smooth && few_rows && shape.dense == shape.terms) stages.push_back({Way::row_space});
    const bool is_lasso = penalty.l1.size();
    if (is_lasso) stages.push_back({Way::working_set, double(affordable)});
    // With fewer rows, a lasso's terms are too near to collinear for L-BFGS.
    if (!is_lasso || shape.rows > 2 * shape.terms) stages.push_back(limited_memory);
    // After a step of a hundred products, the problem is hard and a larger Hessian pays after all.
    stages.push_back({Way::conjugate, 100});
    if (!smooth) stages.push_back({Way::working_set, cost::largest_factored});
    stages.push_back({smooth && size <= cost::largest_factored ? Way::exact : Way::conjugate});
    return plan;
  }

  // Below a few microseconds for the exact Hessian, nothing is worth saving.
  const bool large = double(shape.rows) * shape.gram_cost > 5000;
  // With a few entries a row, as factors have, it costs little more than a gradient.
  const bool rough_pays =
      large && (shape.dense == shape.terms || shape.gram_cost > 4 * shape.product_cost);
  // L-BFGS takes about 25 steps. On a path an old Hessian is nearly free, unless it is so large
  // beside the rows that factoring it at every step is not.
  const bool keeps_hessian = occasion == Occasion::on_path && shape.equations == 1;
  const bool first_order = !penalty.l1.size() && may_iterate && !keeps_hessian && size > 100 &&
                           cost::newton_in_steps(shape) > 25;
  plan.starts_from_sample = large && !first_order;
  if (first_order) stages.push_back(limited_memory);
  const bool reuses = !smooth || (occasion == Occasion::on_path && !first_order);
  if (rough_pays) stages.push_back({reuses ? Way::reused : Way::sampled});
  stages.push_back({Way::exact});
  return plan;
}

}  // namespace fastlogit
