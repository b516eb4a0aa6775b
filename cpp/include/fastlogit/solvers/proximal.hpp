// Proximal Newton: each step minimises the quadratic model plus the l1 penalty, exactly.
#pragma once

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
  // The roughest Hessian that has not yet failed. A stride of 0 is still to be chosen.
  Curvature roughest{Curvature::rough, 0};
};

class Proximal {
 public:
  Proximal(const Objective& objective, Memory& memory)
      : objective_(objective),
        options_(objective.options),
        l1_(options_.l1.size() ? options_.l1 : Vector::Zero(objective.evaluator.size())),
        memory_(memory),
        saving_(saves_on_curvature(objective.evaluator.sweep.layout)) {}

  // The whole objective, with a subgradient.
  Point at(Vector coef, Curvature curvature) {
    Sums sums = objective_.evaluator.evaluate(coef, curvature, {});
    if (!curvature.kind) sums.hessian = std::move(memory_.sums.hessian);
    memory_.coef = std::move(coef), memory_.sums = std::move(sums);
    return here();
  }

  Summary minimize(const Baseline& baseline, Run& run) {
    Point point = memory_.coef.size() ? here() : first_point(baseline, run);
    run.record(point.coef, point.loss);
    bool fresh = false;
    for (double last_decrement = 0;;) {
      const Point smooth = objective_.penalised(memory_.sums, memory_.coef);
      if (!point.finite()) return run.stop(Stop::not_finite, point);
      const bool overflow = !smooth.hessian.allFinite();
      if (overflow && exact()) return run.stop(Stop::not_finite, point);
      const LassoStep lasso(objective_, smooth, l1_);
      if (!exact() && (overflow || lasso.least_pivot <= rough_pivot_floor)) {
        point = at(point.coef, memory_.roughest = {Curvature::exact});
        continue;
      }
      if (!options_.l1.size() && lasso.least_pivot <= options_.pivot_floor)
        return run.stop(Stop::stalled, point);

      const Vector step = lasso.target - point.coef;
      const double squared = std::max(step.dot(smooth.hessian * step), 0.0);
      const double decrement = std::sqrt(squared / objective_.total_weight);
      if (decrement <= options_.tol && (decrement <= last_decrement / 5 || moves_little(step))) {
        const double gain = smooth.gradient.dot(step) + squared / 2;
        point.coef = lasso.target;
        point.loss = smooth.loss + gain + l1_.dot(point.coef.cwiseAbs());
        return run.end_at(point, step);
      }
      if (run.exhausted()) return run.stop(Stop::iterations, point);

      const bool slow = last_decrement > 0 && decrement > last_decrement / 12;
      if (slow && fresh && decrement < 10 * tail_decrement) refine();
      const Curvature curvature = slow || !saving_ ? measure(decrement) : Curvature{};
      // By convexity the objective falls at least this fast along the step.
      const double shrinkage = l1_.dot(lasso.target.cwiseAbs() - point.coef.cwiseAbs());
      const double slope = std::min(smooth.gradient.dot(step) + shrinkage, -squared);
      point.gradient = slope / step.squaredNorm() * step;
      const Vector before = memory_.sums.gradient;
      if (!line_search(*this, point, step, curvature)) {
        if (exact() && fresh) return run.stop(Stop::stalled, point);
        point = at(point.coef, memory_.roughest = {Curvature::exact}), fresh = true;
        continue;
      }
      fresh = curvature.kind;
      if (!fresh) secant_update(point.coef - smooth.coef, memory_.sums.gradient - before);
      run.record(point.coef, point.loss);
      last_decrement = decrement;
    }
  }

 private:
  Point here() const {
    Point point =
        objective_.penalised({memory_.sums.loss, memory_.sums.gradient, {}}, memory_.coef);
    point.loss += l1_.dot(point.coef.cwiseAbs());
    point.gradient += l1_.cwiseProduct(point.coef.cwiseSign());
    return point;
  }

  // From the given start or a sample's fit, unless the baseline is better.
  Point first_point(const Baseline& baseline, Run& run) {
    Vector start = options_.start;
    if (!start.size() && saving_ && options_.max_iter > 0)
      if (std::optional<Point> sampled = warm_start(objective_, baseline.coef)) {
        sampled->gradient.setZero();
        start = LassoStep(objective_, *sampled, l1_).target;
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

  bool exact() const { return !saving_ || memory_.roughest.kind == Curvature::exact; }

  Curvature measure(double decrement) {
    if (exact()) return {Curvature::exact};
    Index& widest = memory_.roughest.stride;
    if (!widest && memory_.sums.hessian.size())
      widest = std::max<Index>(widest_stride(objective_, memory_.sums), 1);
    return {Curvature::rough, cheapest_stride(objective_, decrement / 8, widest)};
  }

  // A new Hessian did not speed the descent up, so the next is of more rows, or more digits.
  void refine() {
    if (!exact())
      memory_.roughest = {memory_.roughest.stride == 1 ? Curvature::exact : Curvature::rough, 1};
  }

  bool moves_little(const Vector& step) const {
    return step.isZero(0) ||
           objective_.evaluator.largest_move(memory_.coef, step, 1, exact_saturation) <=
               std::sqrt(options_.tol);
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
  const bool saving_;
};

}  // namespace fastlogit
