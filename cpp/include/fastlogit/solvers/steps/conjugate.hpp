// Newton's step from Hessian-vector products, by preconditioned conjugate gradients. It moves the
// coefficients that are off their kinks or want to be, and stops each at the next kink.
#pragma once

#include "fastlogit/solvers/plan.hpp"
#include "fastlogit/solvers/steps/preconditioner.hpp"

namespace fastlogit {

class Conjugate : public Step {
 public:
  // With a finite `patience`, it hands over after a step of more products, or after many steps.
  Conjugate(const Objective& objective, double patience) : Step(objective), patience_(patience) {}

  const char* name() const override { return "conjugate gradients"; }

  std::optional<Proposal> propose(Point& point) override {
    const Penalty& penalty = objective.penalty;
    const Vector pull = penalty.subgradient(point.coef, point.gradient);
    // A truncated step understates the decrement, so the gradient after it has to agree.
    if (point.value != reached_) last_decrement_ = simd::infinity;
    if (last_decrement_ / 10 <= objective.settings.tol)
      if (const double bound = preconditioner_->bound(pull, true); bound <= objective.settings.tol)
        return stay(point, bound);
    if (std::isfinite(patience_) && (products_ > patience_ || ++steps_ > many_steps))
      return retire();

    curvature_ = objective.evaluator.curvature(point.coef);
    if (!preconditioner_ || last_decrement_ > 0.02 || preconditioner_->lopsided)
      preconditioner_.emplace(objective, *curvature_, whitens());
    Vector step = newton_step(point, pull);
    if (!(pull.dot(step) < 0)) {
      step = -pull.cwiseQuotient(preconditioner_->diagonal);
      stop_at_kinks(penalty, point.coef, pull, step, [](Index, double) {});
    }
    curvature_.reset();
    last_decrement_ = objective.decrement(-pull.dot(step));
    return Proposal{std::move(step), last_decrement_};
  }

  void learn(const Point&, Point& after, double) override { reached_ = after.value; }

 private:
  static constexpr Index most_whitened = 200;  // Dense terms.
  static constexpr int many_steps = 20, most_products = 1000, most_rounds = 4;

  // Under kinks, each equation needs a factor of its own at each step.
  bool whitens() const {
    const bool cheap =
        !objective.penalty.has_kinks() && cost::whitening_in_steps(objective.shape) < 5;
    return cheap || objective.shape.dense <= most_whitened;
  }

  Vector newton_step(const Point& point, const Vector& pull) {
    const Penalty& penalty = objective.penalty;
    Vector free = moving(objective, point.coef, pull), step = Vector::Zero(pull.size()),
           left = pull;
    const double size = preconditioner_->decrement(pull);
    // Under a lasso there may be more free terms than the rows can tell apart.
    const double damping = penalty.l1.size() ? std::min(size, 0.1) : 0;
    // Solve only as well as the quadratic model deserves, and no better than `tol` needs.
    const double needed = 0.3 * objective.settings.tol / preconditioner_->bound(pull, true);
    double enough = 0;
    products_ = 0;
    for (int round = 1;; ++round) {
      preconditioner_->restrict_to(free);
      Vector goal = -preconditioner_->to_white(left);
      if (round == 1) enough = std::min(std::max(std::sqrt(size), needed), 0.25) * goal.norm();
      const Vector onward = preconditioner_->from_white(solve(std::move(goal), damping, enough));
      // Stopping many at once can undo the gain, above all along a direction that changes no row.
      // A shorter way stops fewer. The others then adjust to those that were stopped.
      for (double length = 1;; length /= 4) {
        Vector trial = step + length * onward, still_free = free;
        stop_at_kinks(penalty, point.coef, pull, trial,
                      [&](Index j, double) { still_free[j] = 0; });
        if (length == 1 && still_free == free) return trial;
        Vector slope = pull + hessian_times(trial);
        if (trial.dot(pull + slope) <= step.dot(pull + left)) {
          step = std::move(trial), left = std::move(slope), free = std::move(still_free);
          break;
        }
        if (length < 1e-9) return step;
      }
      if (round == most_rounds) return step;
    }
  }

  Vector hessian_times(const Vector& v) {
    ++products_;
    Vector product = curvature_->times(v);
    if (objective.penalty.l2.size()) product += objective.penalty.l2.cwiseProduct(v);
    return product;
  }

  // (R' H R + damping) x = residual, until what is left of that is `enough`.
  Vector solve(Vector residual, double damping, double enough) {
    Vector x = Vector::Zero(residual.size()), direction = residual;
    double squared = residual.squaredNorm();
    for (int k = 0; k < most_products && squared > enough * enough; ++k) {
      Vector product =
          preconditioner_->to_white(hessian_times(preconditioner_->from_white(direction)));
      product += damping * direction;
      const double curvature = direction.dot(product);
      if (!(curvature > 0)) break;
      x += squared / curvature * direction;
      residual -= squared / curvature * product;
      const double before = std::exchange(squared, residual.squaredNorm());
      direction = residual + squared / before * direction;
    }
    return x;
  }

  const double patience_;
  std::unique_ptr<Curvature> curvature_;
  std::optional<Preconditioner> preconditioner_;
  double last_decrement_ = simd::infinity;
  double reached_ = -1;  // The objective after its last step: another step may have moved since.
  int products_ = 0, steps_ = 0;
};

}  // namespace fastlogit
