// Newton's method (IRLS) with the exact Hessian at every point, and the safeguards that hard data
// need. The other steps that hold a Hessian hand over to this one.
#pragma once

#include "fastlogit/solvers/quadratic.hpp"
#include "fastlogit/solvers/step.hpp"

namespace fastlogit {

// Whether some term's curvature is so far above the intercept's that outlying rows may supply it.
template <class Diagonal>
bool is_lopsided(const Diagonal& diagonal) {
  return diagonal.maxCoeff() > 1e6 * diagonal[0];
}

// The multiple of a step to try first.
inline double first_length(const Objective& objective, const Point& point, double decrement) {
  const bool at_null = point.coef.tail(point.coef.size() - 1).isZero(0);
  return at_null && !objective.penalty.has_kinks() ? objective.evaluator.first_length(decrement)
                                                   : 1;
}

class Exact : public Step {
 public:
  using Step::Step;

  const char* name() const override {
    return objective.penalty.has_kinks() ? "proximal Newton" : "Newton";
  }

  Measure first_measure() override { return {Measure::exact}; }

  std::optional<Proposal> propose(Point& point) override {
    if (point.measured.kind != Measure::exact) point = objective.at(point.coef, {Measure::exact});
    const Matrix& hessian = point.sums.hessian;
    if (!hessian.diagonal().allFinite()) return trouble(Stop::not_finite);
    Minimum minimum = Quadratic::minimum(objective, point, hessian);
    // A lasso's optimum need not be unique, so it may rest on a singular Hessian.
    const bool is_lasso = objective.penalty.l1.size();
    const double floor = is_lasso ? 0 : objective.settings.pivot_floor;
    if (floor > 0 && minimum.least_pivot <= floor) return trouble(Stop::singular);
    if (minimum.least_pivot < 1e-12 && is_lopsided(hessian.diagonal()))
      return trouble(Stop::outlying);

    Proposal proposal{std::move(minimum.step), minimum.decrement, minimum.decrement};
    proposal.exact = true;
    proposal.regular = is_lasso || minimum.least_pivot > 0;
    proposal.settled = is_lasso && proposal.step.isZero(0);
    proposal.length = first_length(objective, point, minimum.decrement);
    proposal.measure = {Measure::exact};
    return proposal;
  }
};

}  // namespace fastlogit
