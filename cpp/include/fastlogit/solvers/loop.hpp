// The one loop: a step, the stopping rule, a line search.
#pragma once

#include "fastlogit/solvers/line_search.hpp"

namespace fastlogit {

// A fit has converged when the decrement on all the rows is at most `tol`, and the curvature that
// this rests on survives the last step.
//
// A small decrement alone proves nothing: it also vanishes on separated data, and while one
// outlying row supplies all the curvature. In both cases the step keeps moving some row's log-odds
// by about one. So the rows' largest move is checked too, unless the step has other proof.
class StoppingRule {
 public:
  explicit StoppingRule(const Objective& objective) : objective_(objective) {}

  bool on_tail(const Proposal& proposal) const {
    return proposal.exact && proposal.decrement <= tail_decrement &&
           proposal.decrement > last_decrement_ / 4;
  }

  std::optional<Stop> verdict(const Point& point, const Proposal& proposal) {
    const Settings& settings = objective_.settings;
    const bool small = proposal.bound <= settings.tol;
    if (small && proposal.settled) return Stop::converged;
    const bool suspect = proposal.exact && proposal.decrement < settings.suspect_below;
    if (!small && !(suspect && on_tail(proposal))) return {};
    const double move = largest_move(point, proposal);
    const bool only_rounding = std::exchange(last_move_, move) <= move && move < slight_move;
    if (small && (move <= final_move() || only_rounding))
      return proposal.regular ? Stop::converged : Stop::flat;
    if (suspect && move >= finite_move) return Stop::diverging;
    return {};
  }

  // When no step descends, only rounding error may be left.
  Stop verdict_at_rest(const Point& point, const Proposal& proposal) const {
    const bool small = proposal.regular && proposal.decrement <= objective_.settings.tol;
    return small && largest_move(point, proposal) < slight_move ? Stop::converged : Stop::stalled;
  }

  void took(const Proposal& proposal) {
    last_decrement_ = proposal.exact ? proposal.decrement : simd::infinity;
  }

  // A Newton step that moves no row by this much proves that the optimum is finite.
  static constexpr double finite_move = 0.5;
  static constexpr double slight_move = 1e-3;

 private:
  // The error after the last step is the square of its move, while the Hessian, measured before it,
  // is off by as much as the move itself.
  double final_move() const {
    const Settings& settings = objective_.settings;
    return std::min(finite_move, settings.want_hessian ? settings.tol : std::sqrt(settings.tol));
  }

  double largest_move(const Point& point, const Proposal& proposal) const {
    return objective_.evaluator.largest_move(point.coef, proposal.step, 1, exact_saturation);
  }

  const Objective& objective_;
  double last_decrement_ = simd::infinity, last_move_ = simd::infinity;
};

// Fills in the solution. A last step that passed the rule costs no pass: the quadratic model gives
// its objective.
inline Stop conclude(const Objective& objective, const Point& point, Proposal last, Stop stop,
                     Run& run) {
  Solution& solution = run.solution;
  solution.stop = stop, solution.coef = point.coef, solution.loss = point.sums.loss;
  if (stop == Stop::converged) {
    const Penalty& penalty = objective.penalty;
    const double value = point.value + objective.slope(point, last.step) +
                         std::pow(last.decrement, 2) * objective.total_weight / 2;
    solution.coef = penalty.moved(point.coef, last.step);
    solution.loss = value - penalty.ridge(solution.coef) - penalty.lasso(solution.coef);
    if (objective.settings.want_hessian) solution.hessian = objective.hessian(point.sums.hessian);
    run.amend(solution.coef, value);
  }
  solution.step = std::move(last.step);
  return stop;
}

// Moves `point` towards the optimum. Each step comes from the first of `steps` that offers one; the
// last must always do so.
inline Stop descend(const Objective& objective, const Steps& steps, Point& point, Run& run) {
  StoppingRule rule(objective);
  bool recorded = true;
  auto last_taken = steps.begin();
  // Only the step that asked for float32 sums may see them.
  const auto sharpen = [&] {
    if (point.sums.single) point = objective.at(point.coef);
  };
  const auto end = [&](Stop stop, Proposal last = {}) {
    sharpen();
    if (!recorded) run.record(point.coef, point.value);
    return conclude(objective, point, std::move(last), stop, run);
  };
  for (;;) {
    if (!point.finite()) return end(Stop::not_finite);
    std::optional<Proposal> proposal;
    auto step = steps.begin();
    for (; (*step)->retired || !(proposal = (*step)->propose(point)); ++step)
      if (step == last_taken) sharpen();
    last_taken = step;
    run.took((*step)->name());
    if (proposal->trouble) return end(*proposal->trouble);
    if (const auto stop = rule.verdict(point, *proposal)) return end(*stop, std::move(*proposal));
    if (run.exhausted()) return end(Stop::iterations, std::move(*proposal));

    const bool stretch = rule.on_tail(*proposal) || !proposal->regular;
    std::optional<Landing> landing = line_search(objective, point, *proposal, stretch);
    if (!landing && step + 1 == steps.end())
      return end(rule.verdict_at_rest(point, *proposal), *proposal);
    if (!landing) {
      (*step)->retired = true;
      continue;
    }
    (*step)->learn(point, landing->point, landing->length);
    rule.took(*proposal);
    point = std::move(landing->point);
    if ((recorded = proposal->counts)) run.record(point.coef, point.value);
  }
}

}  // namespace fastlogit
