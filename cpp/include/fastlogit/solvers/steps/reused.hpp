// Steps from a rough Hessian that is kept as a matrix, from point to point and from one penalty of
// a path to the next. A penalty with kinks needs it in that form.
#pragma once

#include "fastlogit/passes/influence.hpp"
#include "fastlogit/solvers/quadratic.hpp"
#include "fastlogit/solvers/steps/sampled.hpp"

namespace fastlogit {

struct KeptHessian {
  Matrix matrix;      // Of the loss.
  Vector anchor;      // Where it was measured.
  double radius = 0;  // The length of the longest row, once that is known.
  Index widest = 0;   // The thinnest sample that has not failed, once one is chosen.
  bool failed = false;
};

class Reused : public Step {
 public:
  Reused(const Objective& objective, const Baseline& baseline, const Lead& lead, KeptHessian& kept)
      : Step(objective), lead_(lead), kept_(kept) {
    // An outlying row may supply all of a term's curvature, and that vanishes as the row is fitted.
    // An old Hessian would then hide how far the optimum is.
    if (kept.radius == 0) kept.radius = longest_row(objective.evaluator.light_sweep());
    const double typical = std::min(baseline.loss / baseline.total_weight, 1.0);
    retired = kept.failed |=
        !(kept.radius * kept.radius <= 300 * double(objective.shape.rows) * typical);
  }

  const char* name() const override {
    return objective.penalty.has_kinks() ? "proximal Newton with a reused Hessian"
                                         : "Newton with a reused Hessian";
  }

  Measure first_measure() override {
    if (lead_.near_optimum)
      return {objective.settings.want_hessian ? Measure::exact : Measure::rough,
              objective.settings.want_hessian ? 1 : cost::confirming_stride(objective.shape)};
    if (lead_.sample) choose_widest(lead_.sample->sums);
    return rough(0.01);
  }

  std::optional<Proposal> propose(Point& point) override {
    const double tol = objective.settings.tol;
    if (!kept_.matrix.size() && !point.measured.kind)
      point = objective.at(point.coef, first_measure());
    if (point.measured.kind == Measure::rough) adopt(point);
    const bool is_exact = point.measured.kind == Measure::exact;
    Minimum minimum =
        Quadratic::minimum(objective, point, is_exact ? point.sums.hessian : kept_.matrix);
    if (!(minimum.least_pivot > rough_pivot_floor)) return fail();
    const double decrement = minimum.decrement;
    Proposal proposal{std::move(minimum.step), decrement};
    const double rate = last_decrement_ > 0 ? decrement / last_decrement_ : 0;
    const double longest = proposal.step.lpNorm<Eigen::Infinity>();
    // A steady descent may be a tail, and must show that it is not by a much smaller move.
    const bool arrived =
        decrement <= tol && (is_exact ? longest <= tol : !objective.settings.want_hessian) &&
        moves_within(point, proposal.step, is_exact || rate > 0.2 ? std::sqrt(tol) : 0.1);
    if (arrived) {
      proposal.bound = decrement, proposal.settled = true;
      return proposal;
    }
    if (is_exact) return retire();

    const bool slow = rate > 1.0 / 12;
    // If a new Hessian did not help, the next is of more rows, or exact.
    const bool was_new = std::exchange(stepped_on_new_, kept_.anchor == point.coef);
    if (slow && was_new && decrement < 10 * tail_decrement && std::exchange(kept_.widest, 1) == 1)
      return fail();
    // A rare flag's curvature follows its coefficient, and hardly shows in the decrement.
    const bool drifted = (point.coef + proposal.step - kept_.anchor).lpNorm<Eigen::Infinity>() > 1;
    const bool untried = stepped_on_new_ && !was_new;
    if (objective.settings.want_hessian && longest * (rate > 0 ? rate : 1) <= tol / 2)
      proposal.measure = {Measure::exact};
    else if (drifted || (slow && !untried))
      proposal.measure = rough(decrement);
    last_decrement_ = decrement;
    return proposal;
  }

  void learn(const Point& before, Point& after, double length) override {
    if (length != 1)
      fail();
    else if (after.measured.kind == Measure::rough)
      adopt(after);
    else
      update(after.coef - before.coef, after.sums.gradient - before.sums.gradient);
  }

 private:
  std::nullopt_t fail() {
    kept_.failed = true;
    return retire();
  }

  void choose_widest(const Sums& sums) {
    if (!kept_.widest)
      kept_.widest = cost::widest_stride(objective.shape, sums.hessian, sums.curvature);
  }

  Measure rough(double decrement) const {
    return {Measure::rough, cost::cheapest_stride(objective.shape, decrement / 8,
                                                  objective.settings.tol, kept_.widest)};
  }

  void adopt(Point& point) {
    choose_widest(point.sums);
    kept_.matrix = std::exchange(point.sums.hessian, {}), kept_.anchor = point.coef;
    point.measured = {};
  }

  // BFGS: makes the Hessian agree with how a step changed the gradient.
  void update(const Vector& step, const Vector& change) {
    Matrix& hessian = kept_.matrix;
    const Vector pull = hessian * step;
    const double expected = step.dot(pull), found = step.dot(change);
    if (!(expected > 0 && found > 1e-3 * expected)) return;
    for (Index j = 0; j < step.size(); ++j)
      hessian.col(j) += change[j] / found * change - pull[j] / expected * pull;
  }

  bool moves_within(const Point& point, const Vector& step, double limit) const {
    Evaluator& rows = objective.evaluator;
    return rows.unit_move() * kept_.radius * step.norm() <= limit ||
           rows.largest_move(point.coef, step, 1, exact_saturation) <= limit;
  }

  const Lead& lead_;
  KeptHessian& kept_;
  double last_decrement_ = 0;
  bool stepped_on_new_ = false;  // Whether the last step had a Hessian of its own point.
};

}  // namespace fastlogit
