// Newton's method (IRLS) with the exact Hessian, and the safeguards that hard data need.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/line_search.hpp"

namespace fastlogit {

// A small decrement alone proves nothing: it also vanishes on separated data, and while one
// outlying row supplies all the curvature. In both cases the step keeps moving some row's log-odds
// by about one; a step that moves none by this much proves that the optimum is finite.
constexpr double finite_move = 0.5;

// The decrement below which a slow descent is such a tail, and not just far from the optimum.
constexpr double tail_decrement = 1e-4;

// How far the last step may move a row. The error after it is the square of that, while the
// Hessian, measured before it, is off by as much.
inline double final_move(const NewtonOptions& options) {
  return std::min(finite_move, options.want_hessian ? options.tol : std::sqrt(options.tol));
}

inline Summary newton(const Objective& objective, Point point, Run& run) {
  const NewtonOptions& options = objective.options;
  Cholesky hessian(objective.team());
  double last_decrement = std::numeric_limits<double>::infinity(), last_move = last_decrement;
  for (;;) {
    if (!point.finite() || !point.hessian.allFinite()) return run.stop(Stop::not_finite, point);
    const bool regular = hessian.factor(point.hessian, std::max(options.pivot_floor, 1e-14));
    if (!regular && options.pivot_floor > 0) return run.stop(Stop::singular, point);
    if (!regular && !hessian.factor_damped(point.hessian)) return run.stop(Stop::stalled, point);

    const Vector step = -hessian.solve(point.gradient);
    const double decrement = objective.decrement(point, step);
    const bool small = decrement <= options.tol;
    const bool tail = decrement <= tail_decrement && decrement > last_decrement / 4;
    if (small || (tail && decrement <= options.suspect_below)) {
      const double move = objective.evaluator.largest_move(point.coef, step, 1, exact_saturation);
      const bool rounding = last_move <= move && move < 1e-3;
      if (small && (move <= final_move(options) || rounding))
        return regular ? run.converge(point, step) : run.stop(Stop::flat, point, step);
      if (move >= finite_move && decrement <= std::min(options.suspect_below, tail_decrement))
        return run.stop(Stop::diverging, point, step);
      last_move = move;
    }

    if (run.exhausted()) return run.stop(Stop::iterations, point, step);
    const bool from_null = run.iterations() == 0 && options.start.size() == 0;
    if (!line_search(objective, point, from_null ? discriminant_step(objective, point, step) : step,
                     {Curvature::exact}, tail || !regular))
      return small && regular && last_move < 1e-3 ? run.converge(point, step)
                                                  : run.stop(Stop::stalled, point, step);
    run.record(point.coef, point.loss);
    last_decrement = decrement;
  }
}

}  // namespace fastlogit
