// The whole descent: a sampled start, the fast route while it works, then exact Newton.
#pragma once

#include "fastlogit/solvers/quasi_newton.hpp"

namespace fastlogit {

inline Summary minimize(Evaluator& evaluator, const Baseline& baseline,
                        const NewtonOptions& options,
                        std::function<void(int, double)> watcher = {}) {
  const Objective objective(evaluator, options, baseline.total_weight);
  const Layout& layout = evaluator.sweep.layout;
  const bool large = is_large(layout);
  const bool saving = saves_on_curvature(layout) && !(options.close && options.want_hessian);
  const bool given = options.start.size() > 0;
  // To confirm an optimum, a Hessian needs only a few rows a coefficient.
  const Index thin = std::clamp<Index>(layout.design.rows / (3 * evaluator.size()), 1, 16);
  const Curvature curvature{saving ? Curvature::rough : Curvature::exact,
                            saving && options.close ? thin : 1};
  Run run(objective, std::move(watcher));

  std::optional<Point> sampled;
  if (large && !given && options.max_iter > 0) sampled = warm_start(objective, baseline.coef);
  if (sampled) run.record(baseline.coef, baseline.loss);
  Point point = sampled ? objective.at(sampled->coef, saving ? Curvature{} : curvature)
                        : objective.at(given ? options.start : baseline.coef, curvature);
  if (!sampled) run.record(point.coef, point.loss);
  const bool poor_start = (sampled || (given && !run.exhausted())) &&
                          !(point.loss <= baseline.loss + point.noise() && point.finite());
  if (poor_start) point = objective.at(baseline.coef, curvature);
  if (poor_start || sampled) run.record(point.coef, point.loss);

  if (saving && point.finite())
    if (auto done = quasi_newton(objective, point, point.kind ? point : *sampled,
                                 point.kind ? curvature.stride : 0, run))
      return std::move(*done);
  if (point.kind != Curvature::exact && point.finite())
    point = objective.at(point.coef, {Curvature::exact});
  return newton(objective, std::move(point), run);
}

}  // namespace fastlogit
