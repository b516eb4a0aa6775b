// A start close to the optimum, from Newton's method on growing samples of the rows.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/line_search.hpp"

namespace fastlogit {

// A float32 Hessian with a smaller squared pivot has too few digits left.
constexpr double rough_pivot_floor = 1e-5;

// The root mean square change in log-odds that a step makes, weighted by curvature.
inline double typical_move(const Objective& objective, const Point& point, const Vector& step) {
  return objective.decrement(point, step) * std::sqrt(objective.total_weight / point.curvature);
}

// Fits one sample only until the next step would drown in its sampling noise. A prior worth about
// one sampled row keeps a term that the sample misses, or separates, near zero.
inline std::optional<Point> fit_sample(const Objective& whole, Subsample rows, Vector coef) {
  NewtonOptions options = whole.options;
  const double row_weight = whole.total_weight / double(whole.evaluator.sweep.layout.design.rows);
  if (options.l2.size() == 0) options.l2.setZero(coef.size());
  options.l2.array() += 0.5 * row_weight * (rows.rare_outcome < 0 ? double(rows.stride) : 1);
  Objective objective(whole.evaluator, options, whole.total_weight);
  objective.rows = std::move(rows);
  Cholesky hessian(whole.team());
  Point point = objective.at(std::move(coef), {Curvature::rough});
  for (int iteration = 0; iteration < 12; ++iteration) {
    if (!point.finite() || !hessian.factor(point.hessian, rough_pivot_floor)) return {};
    const Vector step = -hessian.solve(point.gradient);
    if (typical_move(objective, point, step) < 0.25) {
      point.coef += step;
      break;
    }
    const bool from_null = point.coef.tail(point.coef.size() - 1).isZero(0);
    if (!line_search(objective, point, from_null ? discriminant_step(objective, point, step) : step,
                     {Curvature::rough}))
      return {};
  }
  return point;
}

// The coefficients and the last sample's Hessian, or nothing when sampling is of no use.
inline std::optional<Point> warm_start(const Objective& objective, const Vector& baseline) {
  std::vector<Subsample> stages;
  const auto add_stage = [&](Index stride) {
    std::optional<Subsample> rows = objective.evaluator.subsample(stride);
    if (rows) stages.push_back(std::move(*rows));
    return rows.has_value();
  };
  for (Index stride = 1; add_stage(16 * stride) || add_stage(8 * stride) || add_stage(4 * stride);)
    stride = stages.back().stride;
  std::optional<Point> best;
  for (; !stages.empty(); stages.pop_back())
    best = fit_sample(objective, std::move(stages.back()), best ? best->coef : baseline);
  return best;
}

}  // namespace fastlogit
