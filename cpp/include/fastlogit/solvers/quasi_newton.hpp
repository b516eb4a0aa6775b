// The fast route on large data. The optimum depends only on the gradient, which is always exact;
// the curvature is a float32 Hessian of a sample, measured seldom and refined by BFGS updates.
#pragma once

#include "fastlogit/solvers/newton.hpp"
#include "fastlogit/solvers/schedule.hpp"
#include "fastlogit/solvers/warm_start.hpp"

namespace fastlogit {

class RoughHessian {
 public:
  explicit RoughHessian(Team& team) : factor_(team) {}

  bool measure(const Point& point, Index sample_stride) {
    anchor = point.coef, share = point.share, stride = sample_stride;
    curvature_ = point.curvature, level_ = 1;
    updates_.clear();
    return factor_.factor(point.hessian, rough_pivot_floor);
  }

  // The rows' total curvature tells how the Hessian has changed in the directions not yet taken.
  void update(Vector step, Vector change, double total_curvature) {
    level_ = total_curvature / curvature_;
    const double curvature = step.dot(change);
    if (curvature > 0) updates_.push_back({std::move(step), std::move(change), curvature});
  }

  Vector solve(const Vector& g) const { return solve(g, updates_.size()); }
  Vector solve_as_measured(const Vector& g) const { return factor_.solve(g); }

  std::size_t updates() const { return updates_.size(); }

  // Where it was measured, and on which rows.
  Vector anchor;
  double share = 0;
  Index stride = 0;

 private:
  struct Update {
    Vector step, change;
    double curvature;
  };

  Vector solve(const Vector& g, std::size_t updates) const {
    if (updates == 0) return factor_.solve(g) / level_;
    const auto& [step, change, curvature] = updates_[updates - 1];
    const double along = step.dot(g) / curvature;
    const Vector x = solve(g - along * change, updates - 1);
    return x + (along - change.dot(x) / curvature) * step;
  }

  Cholesky factor_;
  double curvature_ = 0, level_ = 1;
  std::vector<Update> updates_;
};

// Whether `step` may be the last. Unscaled, the sample's Hessian is part of the true one, and
// moving a row's log-odds by u shrinks its curvature by at most exp(-u). That bounds the true
// decrement.
inline bool confirm(const Objective& objective, const RoughHessian& hessian, const Point& point,
                    const Vector& step) {
  const double bound = objective.decrement(point, -hessian.solve_as_measured(point.gradient)) /
                       std::sqrt(hessian.share);
  if (!(bound <= objective.options.tol)) return false;
  constexpr double most_moved = 5;
  Evaluator& model = objective.evaluator;
  const double moved = model.largest_move(hessian.anchor, point.coef + step - hessian.anchor,
                                          hessian.stride, rough_saturation);
  if (!(moved < most_moved && bound * std::exp(moved / 2) <= objective.options.tol)) return false;
  // A row that has come far may be on an endless tail, too light or too late to show in the bound.
  return moved < finite_move ||
         model.largest_move(point.coef, step, hessian.stride, rough_saturation + most_moved) < 1e-3;
}

// Ends on a point that has its exact Hessian, if the step from there leaves that Hessian as it is.
inline std::optional<Summary> finish(const Objective& objective, const RoughHessian& rough,
                                     Point& point, Run& run) {
  Cholesky hessian(objective.team());
  if (!hessian.factor(point.hessian, rough_pivot_floor)) return {};
  const Vector step = -hessian.solve(point.gradient);
  const double tol = objective.options.tol;
  if (step.lpNorm<Eigen::Infinity>() > tol || !confirm(objective, rough, point, step)) return {};
  // Where no sample would do, one far row may hold much of a term's curvature.
  if (rough.stride == 1 &&
      objective.evaluator.largest_move(point.coef, step, 1, rough_saturation) > 10 * tol)
    return {};
  return run.converge(point, step);
}

// Moves are root mean squares, in log-odds.
struct Progress {
  double decrement;
  double move;   // Of the coming step.
  double drift;  // Of all the steps since the Hessian was measured, that one included.
  bool slow;
};

// Whether to measure the Hessian again after the coming step.
inline bool is_worn_out(const Objective& objective, const RoughHessian& hessian,
                        const Progress& now, bool sparing) {
  // A tiny decrement that could not be confirmed means that some outlying row has moved far.
  if (!hessian.stride || now.decrement <= objective.options.tol / 10) return true;
  const bool drifted =
      now.drift > (sparing ? 0.3 : 0.1) + 2 * sampling_error(objective, hessian.stride);
  if (!sparing || now.decrement <= 0.01) return drifted || now.slow;
  // A dear one waits for steps short enough for it to last, and gets one before it is judged.
  if (now.move > 0.2 && hessian.updates() < 2) return false;
  return drifted || (now.slow && hessian.updates() > 0);
}

// Returns a summary if it converged. Otherwise `point` is where exact Newton should take over: at
// a rejected step, an ill-conditioned Hessian, or a descent that stays slow. `earlier` holds a
// Hessian to begin with: the point's own, or with a stride of 0 a warm start's.
inline std::optional<Summary> quasi_newton(const Objective& objective, Point& point,
                                           const Point& earlier, Index its_stride, Run& run) {
  const NewtonOptions& options = objective.options;
  RoughHessian hessian(objective.team());
  if (!hessian.measure(earlier, its_stride)) return {};
  Index widest = widest_stride(objective, earlier);
  double last_decrement = 0, drift = 0;
  for (;;) {
    const Vector step = -hessian.solve(point.gradient);
    const double decrement = objective.decrement(point, step);
    const double rate = last_decrement > 0 ? decrement / last_decrement : 0.25;
    const double left_after_step = rate * decrement;
    const bool slow = rate > 0.25;
    if (!options.want_hessian && !slow && hessian.stride && left_after_step <= options.tol / 50 &&
        confirm(objective, hessian, point, step))
      return run.converge(point, step);

    const bool as_good_as_exact = hessian.stride == 1 && drift == 0;
    if (run.exhausted() || (slow && as_good_as_exact && decrement < 10 * tail_decrement) ||
        decrement <= options.tol / 1e4)
      return {};
    const double move = typical_move(objective, point, step);
    if (slow && move < 0.1) widest = 1;
    const Index stride =
        cheapest_stride(objective, last_decrement > 0 ? left_after_step : decrement / 8, widest);
    drift += move;
    // The exact Hessian that standard errors need doubles as the last Newton step.
    const double left = std::max(rate * step.lpNorm<Eigen::Infinity>(),
                                 left_after_step * std::sqrt(double(hessian.stride)));
    const bool sparing = spares_hessians(objective, stride, run);
    const bool last =
        options.want_hessian && !slow && hessian.stride && left <= options.tol / (sparing ? 10 : 2);
    const bool refresh = is_worn_out(objective, hessian, {decrement, move, drift, slow}, sparing);
    Point next = objective.at(point.coef + step, last      ? Curvature{Curvature::exact}
                                                 : refresh ? Curvature{Curvature::rough, stride}
                                                           : Curvature{});
    if (!next.finite() || next.loss > point.loss + point.noise()) return {};
    if (!refresh) hessian.update(step, next.gradient - point.gradient, next.curvature);
    point = std::move(next);
    run.record(point.coef, point.loss);
    if (last) return finish(objective, hessian, point, run);
    if (refresh && !hessian.measure(point, stride)) return {};
    if (refresh) drift = 0;
    last_decrement = decrement;
  }
}

}  // namespace fastlogit
