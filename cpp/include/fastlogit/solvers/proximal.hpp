// Proximal Newton: each step minimises the quadratic model plus the l1 penalty, exactly.
#pragma once

#include "fastlogit/math/pointwise.hpp"
#include "fastlogit/model/influence.hpp"
#include "fastlogit/solvers/lasso_step.hpp"
#include "fastlogit/solvers/newton.hpp"
#include "fastlogit/solvers/schedule.hpp"
#include "fastlogit/solvers/warm_start.hpp"

namespace fastlogit {

// The last point and Hessian, unpenalised. Along a path of penalties on the same rows, the next fit
// then takes its first step without a pass, and measures curvature seldom.
struct Memory {
  Vector coef;
  Sums sums;
  Vector anchor;                   // Where the Hessian was measured.
  double radius = simd::infinity;  // The length of the longest row, if it was worth measuring.
  // The roughest Hessian that has not yet failed. A stride of 0 is still to be chosen.
  Curvature roughest{Curvature::rough, 0};
};

class Proximal {
 public:
  Proximal(const Objective& objective, Memory& memory)
      : objective_(objective),
        options_(objective.options),
        l1_(options_.l1.size() ? options_.l1 : Vector::Zero(objective.evaluator.size())),
        memory_(memory) {}

  // The whole objective, with a subgradient.
  Point at(Vector coef, Curvature curvature) {
    Sums sums = objective_.evaluator.evaluate(coef, curvature, {});
    if (curvature.kind)
      memory_.anchor = coef;
    else
      sums.hessian = std::move(memory_.sums.hessian);
    memory_.coef = std::move(coef), memory_.sums = std::move(sums);
    return here();
  }

  Summary minimize(const Baseline& baseline, Run& run) {
    Point point = memory_.coef.size() ? here() : first_point(baseline, run);
    run.record(point.coef, point.loss);
    for (double last_decrement = 0;;) {
      const Point smooth = objective_.penalised(memory_.sums, memory_.coef);
      if (!point.finite() || (exact() && !smooth.hessian.allFinite()))
        return run.stop(Stop::not_finite, point);
      const LassoStep lasso(objective_, smooth, l1_);
      if (!exact() && !(lasso.least_pivot > rough_pivot_floor)) {
        point = at(point.coef, memory_.roughest = {Curvature::exact});
        continue;
      }
      if (!options_.l1.size() && lasso.least_pivot <= options_.pivot_floor)
        return run.stop(Stop::stalled, point);

      const Vector step = lasso.target - point.coef;
      const double squared = std::max(step.dot(smooth.hessian * step), 0.0);
      const double decrement = std::sqrt(squared / objective_.total_weight);
      const bool steady = last_decrement > 0 && decrement > last_decrement / 5;
      const double final_move = steady ? std::sqrt(options_.tol) : 0.1;
      if (decrement <= options_.tol && moves_within(step, final_move)) {
        point.coef = lasso.target;
        point.loss = smooth.loss + smooth.gradient.dot(step) + squared / 2 + shrinkage(point.coef);
        return run.end_at(point, step);
      }
      if (run.exhausted()) return run.stop(Stop::iterations, point);

      // By convexity the objective falls at least this fast along the step.
      const double slope =
          smooth.gradient.dot(step) + shrinkage(lasso.target) - shrinkage(point.coef);
      point.gradient = std::min(slope, -squared) / step.squaredNorm() * step;
      const Vector before = memory_.sums.gradient;
      const Curvature curvature = next_curvature(lasso.target, decrement, last_decrement);
      const bool tail = exact() && steady && decrement <= tail_decrement;
      const bool lower = line_search(*this, point, step, curvature, tail);
      if (!lower && exact()) return run.stop(Stop::stalled, point);
      if (!exact() && point.coef != smooth.coef + step)  // The Hessian misled the step.
        point = at(point.coef, memory_.roughest = {Curvature::exact});
      else if (!curvature.kind)
        secant_update(step, memory_.sums.gradient - before);
      run.record(point.coef, point.loss);
      last_decrement = decrement;
    }
  }

 private:
  double shrinkage(const Vector& coef) const { return l1_.dot(coef.cwiseAbs()); }

  Point here() const {
    Point point =
        objective_.penalised({memory_.sums.loss, memory_.sums.gradient, {}}, memory_.coef);
    point.loss += shrinkage(point.coef);
    point.gradient += l1_.cwiseProduct(point.coef.cwiseSign());
    return point;
  }

  // From the given start or a sample's fit, unless the baseline is better.
  Point first_point(const Baseline& baseline, Run& run) {
    if (!may_reuse_curvature(baseline)) memory_.roughest = {Curvature::exact};
    Vector start = options_.start;
    if (!start.size() && is_large(objective_.evaluator.sweep.layout) && options_.max_iter > 0)
      if (std::optional<Point> sampled = warm_start(objective_, baseline.coef)) {
        sampled->gradient.setZero();
        start = LassoStep(objective_, *sampled, l1_).target;
        if (!exact())
          memory_.roughest.stride = std::max<Index>(widest_stride(objective_, *sampled), 1);
        run.record(baseline.coef, baseline.loss);
      }
    Point point = at(start.size() ? start : baseline.coef, measure(0.01));
    if (!start.size() || options_.max_iter == 0 ||
        (point.finite() && point.loss <= baseline.loss + point.noise()))
      return point;
    if (options_.start.size()) run.record(point.coef, point.loss);
    return at(baseline.coef, measure(0.01));
  }

  // If so, the Hessian is also measured at every point.
  bool exact() const { return memory_.roughest.kind == Curvature::exact; }

  // An outlying row may supply all of a term's curvature, and that vanishes as the row is fitted.
  // An old Hessian would then hide how far the optimum is.
  bool may_reuse_curvature(const Baseline& baseline) {
    Sweep& sweep = objective_.evaluator.sweep;
    if (!saves_on_curvature(sweep.layout)) return false;
    memory_.radius = longest_row(sweep);
    const double rows = double(sweep.layout.design.rows);
    return std::pow(memory_.radius, 2) <=
           300 * rows * std::min(baseline.loss / baseline.total_weight, 1.0);
  }

  Curvature next_curvature(const Vector& target, double decrement, double last_decrement) {
    const bool slow = last_decrement > 0 && decrement > last_decrement / 12;
    // If a new Hessian did not help, the next is of more rows, or more digits.
    const bool was_new = std::exchange(stepped_on_new_, memory_.anchor == memory_.coef);
    if (!exact() && slow && was_new && decrement < 10 * tail_decrement)
      memory_.roughest = {memory_.roughest.stride == 1 ? Curvature::exact : Curvature::rough, 1};
    // A rare flag's curvature follows its coefficient, and hardly shows in the decrement.
    const bool drifted = (target - memory_.anchor).lpNorm<Eigen::Infinity>() > 1;
    const bool untried = stepped_on_new_ && !was_new;
    return exact() || drifted || (slow && !untried) ? measure(decrement) : Curvature{};
  }

  Curvature measure(double decrement) {
    if (exact()) return {Curvature::exact};
    Index& widest = memory_.roughest.stride;
    if (!widest && memory_.sums.hessian.size())
      widest = std::max<Index>(widest_stride(objective_, memory_.sums), 1);
    return {Curvature::rough, cheapest_stride(objective_, decrement / 8, widest)};
  }

  bool moves_within(const Vector& step, double limit) const {
    const double reach = (options_.gauge.size() ? 4 : 1) * memory_.radius;
    return step.isZero(0) || reach * step.norm() <= limit ||
           objective_.evaluator.largest_move(memory_.coef, step, 1, exact_saturation) <= limit;
  }

  // BFGS: makes the Hessian agree with how a step changed the gradient.
  void secant_update(const Vector& step, const Vector& change) {
    Matrix& hessian = memory_.sums.hessian;
    const Vector pull = hessian * step;
    const double expected = step.dot(pull), found = step.dot(change);
    if (!(expected > 0 && found > 1e-3 * expected)) return;
    for (Index j = 0; j < step.size(); ++j)
      hessian.col(j) += change[j] / found * change - pull[j] / expected * pull;
  }

  const Objective& objective_;
  const NewtonOptions& options_;
  const Vector l1_;
  Memory& memory_;
  bool stepped_on_new_ = false;  // Whether the last step had a Hessian of its own point.
};

}  // namespace fastlogit
