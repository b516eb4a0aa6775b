// A start close to the optimum, from Newton's method on growing samples of the rows.
#pragma once

#include "fastlogit/solvers/loop.hpp"
#include "fastlogit/solvers/steps/exact.hpp"

namespace fastlogit {

// Newton's step from a float32 Hessian, only until it would drown in the sample's noise.
class OnSample : public Step {
 public:
  using Step::Step;

  const char* name() const override { return "sample start"; }

  std::optional<Proposal> propose(Point& point) override {
    Minimum minimum = Quadratic::minimum(objective, point, point.sums.hessian);
    if (!(minimum.least_pivot > rough_pivot_floor)) return trouble(Stop::singular);
    Proposal proposal{std::move(minimum.step), minimum.decrement};
    if (objective.typical_move(point, minimum.decrement) < 0.25)
      proposal.bound = 0, proposal.settled = true;
    proposal.length = first_length(objective, point, minimum.decrement);
    proposal.measure = {Measure::rough};
    return proposal;
  }
};

// A prior worth about one sampled row keeps a term that the sample misses, or separates, near zero.
// The point's Hessian includes it.
inline std::optional<Point> fit_sample(const Objective& whole, Subsample rows, Vector coef) {
  const double row_weight = whole.total_weight / double(whole.shape.rows);
  const double prior = 0.5 * row_weight * (rows.rare_outcome < 0 ? double(rows.stride) : 1);
  Settings settings;
  settings.max_iter = 12, settings.penalty = whole.penalty;
  Vector& l2 = settings.penalty.l2;
  if (!l2.size()) l2.setZero(coef.size());
  l2.array() += prior;
  const Objective objective(whole.evaluator, settings, whole.total_weight, std::move(rows));
  Steps steps;
  steps.push_back(std::make_unique<OnSample>(objective));
  Point point = objective.at(std::move(coef), {Measure::rough});
  Run run(settings);
  run.record(point.coef, point.value);
  const Stop stop = descend(objective, steps, point, run);
  if (stop != Stop::converged && stop != Stop::iterations) return {};
  point.coef = std::move(run.solution.coef);
  point.sums.hessian.diagonal().array() += prior;
  return point;
}

// The coefficients and the last sample's Hessian, or nothing when sampling is of no use.
inline std::optional<Point> sample_start(const Objective& objective, const Vector& baseline) {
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
