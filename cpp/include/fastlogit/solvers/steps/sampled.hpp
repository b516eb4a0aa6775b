// The fast route on many rows. The optimum depends only on the gradient, which is always exact. The
// curvature is a float32 Hessian of a sample, measured seldom and refined by BFGS updates. It hands
// over at a step that overshoots, an ill-conditioned Hessian, or a descent that stays slow.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/loop.hpp"
#include "fastlogit/solvers/plan.hpp"
#include "fastlogit/solvers/steps/secants.hpp"

namespace fastlogit {

// What the fit so far offers to the step that comes next.
struct Lead {
  std::optional<Point> sample;  // The fit that gave the start, with its Hessian.
  bool near_optimum = false;    // If so, only a proof of it is wanted.
};

class Sampled : public Step {
 public:
  Sampled(const Objective& objective, Lead& lead)
      : Step(objective), lead_(lead), factor_(objective.evaluator.team) {}

  const char* name() const override { return "sampled Newton"; }
  Measure first_measure() override { return lead_.sample ? Measure{} : Measure{Measure::rough}; }

  std::optional<Proposal> propose(Point& point) override {
    if (!widest_ && !begin(point)) return retire();
    if (point.measured.kind == Measure::exact) return finish(point);
    const Shape& shape = objective.shape;
    const double tol = objective.settings.tol;
    const bool want_hessian = objective.settings.want_hessian;

    Proposal proposal{
        -secants_.solve(point.gradient, [&](Vector& x) { x = factor_.solve(x) / level_; })};
    const double decrement = proposal.decrement =
        objective.decrement(-point.gradient.dot(proposal.step));
    const double rate = last_decrement_ > 0 ? decrement / last_decrement_ : 0.25;
    const double left_after_step = rate * decrement;
    const bool slow = rate > 0.25, may_end = !slow && stride_;
    if (may_end && !want_hessian && left_after_step <= tol / 50 && confirm(point, proposal))
      return proposal;
    const bool as_good_as_exact = stride_ == 1 && drift_ == 0;
    if ((slow && as_good_as_exact && decrement < 10 * tail_decrement) || decrement <= tol / 1e4)
      return retire();

    const double move = objective.typical_move(point, decrement);
    if (slow && move < 0.1) widest_ = 1;
    const Index stride = cost::cheapest_stride(
        shape, last_decrement_ > 0 ? left_after_step : decrement / 8, tol, widest_);
    const bool sparing = cost::spares_hessians(shape, stride);
    drift_ += move, last_decrement_ = decrement;
    // The exact Hessian that standard errors need doubles as the last Newton step.
    const double left = std::max(rate * proposal.step.lpNorm<Eigen::Infinity>(),
                                 left_after_step * std::sqrt(double(stride_)));
    if (may_end && want_hessian && left <= tol / (sparing ? 10 : 2))
      proposal.measure = {Measure::exact};
    else if (is_worn_out(decrement, move, slow, sparing))
      proposal.measure = {Measure::rough, stride};
    proposal.counts = decades_.ends_one(decrement) || proposal.measure.kind || !sparing;
    return proposal;
  }

  void learn(const Point& before, Point& after, double length) override {
    if (length != 1) {
      retire();
    } else if (after.measured.kind == Measure::rough) {
      if (!adopt(after, after.measured.stride)) retire();
    } else {
      // The rows' total curvature tells how the Hessian has changed in directions not yet taken.
      level_ = after.sums.curvature / curvature_;
      secants_.add(after.coef - before.coef, after.gradient - before.gradient);
    }
  }

 private:
  bool begin(Point& point) {
    if (lead_.near_optimum && objective.settings.want_hessian) return false;
    if (!lead_.sample && !point.measured.kind) {
      const Index stride = lead_.near_optimum ? cost::confirming_stride(objective.shape) : 1;
      point = objective.at(point.coef, {Measure::rough, stride});
    }
    return lead_.sample ? adopt(*lead_.sample, 0) : adopt(point, point.measured.stride);
  }

  bool adopt(Point& point, Index stride) {
    anchor_ = point.coef, share_ = point.sums.share, stride_ = stride;
    curvature_ = point.sums.curvature, level_ = 1, drift_ = 0;
    secants_.clear();
    const Matrix hessian = objective.hessian(std::exchange(point.sums.hessian, {}));
    if (!widest_) widest_ = cost::widest_stride(objective.shape, hessian, curvature_);
    return factor_.factor(hessian, rough_pivot_floor);
  }

  // Bounds the decrement on all the rows. Unscaled, the sample's Hessian is part of the true one,
  // and moving a row's log-odds by u shrinks its curvature by at most exp(-u).
  bool confirm(const Point& point, Proposal& proposal) const {
    const double tol = objective.settings.tol;
    double bound = objective.decrement(point.gradient.dot(factor_.solve(point.gradient)) / share_);
    if (!(bound <= tol)) return false;
    constexpr double most_moved = 5;
    Evaluator& rows = objective.evaluator;
    const double moved =
        rows.largest_move(anchor_, point.coef + proposal.step - anchor_, stride_, rough_saturation);
    bound *= std::exp(moved / 2);
    if (!(moved < most_moved && bound <= tol)) return false;
    // A row that has come far may be on an endless tail, too light or too late to show in the
    // bound.
    if (moved >= StoppingRule::finite_move &&
        rows.largest_move(point.coef, proposal.step, stride_, rough_saturation + most_moved) >=
            StoppingRule::slight_move)
      return false;
    proposal.bound = bound;
    return proposal.settled = true;
  }

  // Ends on a point that has its exact Hessian, if the step from there leaves that Hessian as it
  // is.
  std::optional<Proposal> finish(const Point& point) {
    retire();
    Cholesky exact(objective.evaluator.team);
    if (!exact.factor(objective.hessian(point.sums.hessian), rough_pivot_floor)) return {};
    Proposal proposal{-exact.solve(point.gradient)};
    proposal.decrement = objective.decrement(-point.gradient.dot(proposal.step));
    const double tol = objective.settings.tol;
    if (proposal.step.lpNorm<Eigen::Infinity>() > tol || !confirm(point, proposal)) return {};
    // Where no sample would do, one far row may hold much of a term's curvature.
    if (stride_ == 1 &&
        objective.evaluator.largest_move(point.coef, proposal.step, 1, rough_saturation) > 10 * tol)
      return {};
    return proposal;
  }

  // Whether to measure the Hessian again after a step of this typical move.
  bool is_worn_out(double decrement, double move, bool slow, bool sparing) const {
    // A tiny decrement that could not be confirmed means that some outlying row has moved far.
    if (!stride_ || decrement <= objective.settings.tol / 10) return true;
    const bool drifted =
        drift_ > (sparing ? 0.3 : 0.1) + 2 * cost::sampling_error(objective.shape, stride_);
    if (!sparing || decrement <= 0.01) return drifted || slow;
    // A dear one waits for steps short enough for it to last, and gets one before it is judged.
    if (move > 0.2 && secants_.count() < 2) return false;
    return drifted || (slow && secants_.count() > 0);
  }

  Lead& lead_;
  Cholesky factor_;
  Secants secants_{100};
  Decades decades_;
  // Where the Hessian was measured, and on which rows. The start's own sample has a stride of 0.
  Vector anchor_;
  Index stride_ = 0, widest_ = 0;
  double share_ = 1, curvature_ = 0, level_ = 1;
  double drift_ = 0;  // The typical moves of all the steps since then.
  double last_decrement_ = 0;
};

}  // namespace fastlogit
