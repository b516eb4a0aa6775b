// Preconditioned L-BFGS: the fast route where Hessians are dear.
// Under a penalty with kinks it moves only the coefficients that are off them or want to be, and
// whitens none, since that would mix them. Unlike conjugate gradients it does not start afresh at
// each Newton step, and so takes about half the passes. It hands over when a tenfold cut in the
// decrement takes more than `patience` steps.
#pragma once

#include "fastlogit/solvers/steps/preconditioner.hpp"
#include "fastlogit/solvers/steps/sampled.hpp"

namespace fastlogit {

class LimitedMemory : public Step {
 public:
  LimitedMemory(const Objective& objective, double patience, Lead& lead)
      : Step(objective),
        patience_(patience),
        price_(objective.penalty.has_kinks() ? simd::infinity
                                             : cost::whitening_in_steps(objective.shape)),
        whiten_(price_ < 5),
        lead_(lead) {}

  const char* name() const override { return "L-BFGS"; }
  Measure first_measure() override { return {Measure::none, 1, true}; }

  std::optional<Proposal> propose(Point& point) override {
    if (steps_ >= patience_) return retire();
    // Whitening brings an iteration down to about seven steps, and some four are left.
    const bool slow = !whiten_ && steps_ >= 7 + price_ / 4;
    whiten_ |= slow;
    // Curvature falls with the loss.
    const bool afresh = !preconditioner_ || slow || point.value < first_value_ / 4;
    if (afresh && !precondition(point)) return retire();

    const Penalty& penalty = objective.penalty;
    const bool kinked = penalty.has_kinks();
    const Vector subgradient = kinked ? penalty.subgradient(point.coef, point.gradient) : Vector{};
    const Vector& pull = kinked ? subgradient : point.gradient;
    Vector white_pull = kinked ? preconditioner_->to_white(pull) : white_gradient_;
    if (kinked) {
      const Vector free = moving(objective, point.coef, pull);
      secants_.restrict_to(free);
      white_pull.array() *= free.array();
    }
    white_step_ = -secants_.solve(white_pull, [&](Vector& x) { x *= secants_.scale(); });
    const double decrement = objective.decrement(-white_pull.dot(white_step_));
    // That is only an estimate. A ridge bounds the true decrement. Without one, only a Hessian can
    // rule out collinear and separated terms, and the margin lets a single one do it.
    const double tol = objective.settings.tol;
    if (objective.penalty.shrinks() && decrement <= tol && !point.sums.single)
      if (const double bound = preconditioner_->bound(pull, false); bound <= tol)
        return stay(point, bound);
    if (!objective.penalty.shrinks() && decrement <= tol / 15) {
      lead_.near_optimum = true;
      return retire();
    }
    Vector step = preconditioner_->scaled(white_step_);
    stop_at_kinks(penalty, point.coef, pull, step,
                  [&](Index j, double share) { white_step_[j] *= share; });
    Proposal proposal{preconditioner_->centred(std::move(step))};
    if (!(objective.slope(point, proposal.step) < 0)) return retire();
    proposal.counts = decades_.ends_one(decrement);
    // Rounding to float32 leaves a decrement of about 1e-7, or more if it shows as slow progress.
    single_ &= decrement > std::max(tol, 2e-6) && steps_ < 20;
    proposal.measure.single = single_;
    steps_ = proposal.counts ? 1 : steps_ + 1;
    return proposal;
  }

  void learn(const Point&, Point& after, double length) override {
    Vector gradient = preconditioner_->to_white(after.gradient);
    white_step_ *= length;
    secants_.add(std::move(white_step_), gradient - white_gradient_);
    white_gradient_ = std::move(gradient);
  }

 private:
  bool precondition(const Point& point) {
    preconditioner_.emplace(objective, *objective.evaluator.curvature(point.coef), whiten_);
    if (preconditioner_->lopsided) return false;
    preconditioner_->restrict_to(movable(objective));
    white_gradient_ = preconditioner_->to_white(point.gradient);
    secants_.clear();
    decades_ = {}, steps_ = 0, first_value_ = point.value;
    return true;
  }

  const double patience_, price_;
  bool whiten_, single_ = true;
  Lead& lead_;
  std::optional<Preconditioner> preconditioner_;
  Secants secants_{5};
  Decades decades_;
  Vector white_gradient_, white_step_;
  double steps_ = 0;        // In this iteration.
  double first_value_ = 0;  // Where the preconditioner was made.
};

}  // namespace fastlogit
