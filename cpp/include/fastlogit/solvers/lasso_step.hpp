// The minimum of a quadratic plus an l1 penalty: the step of proximal Newton. Coordinate descent
// finds which coefficients are zero. It crawls on correlated columns, so the others are then solved
// for directly, as far as their signs hold.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/coordinate_descent.hpp"
#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

class LassoStep {
 public:
  // `smooth` has the gradient and Hessian of all but the l1 penalty.
  LassoStep(const Objective& objective, const Point& smooth, const Vector& l1)
      : target(smooth.coef),
        objective_(objective),
        hessian_(smooth.hessian),
        l1_(l1),
        gradient_(smooth.gradient) {
    if (l1.isZero(0)) {
      solve_nonzero();
      return;
    }
    const auto descend = [&] { return descend_coordinates(hessian_, l1_, 50, target, gradient_); };
    bool solved = false;
    for (int round = 0; round < 200 && objective.team().proceed(0); ++round) {
      if (descend() == 0 && solved) break;
      // Signs may change again after a quiet sweep, and sweeps are cheap beside a factoring.
      for (Index more = (target.array() != 0).count() / 32; more > 0; --more) descend();
      if (objective.options.gauge.size()) shift_classes();
      solved = solve_nonzero();
    }
  }

  Vector target;
  double least_pivot = 1;  // Squared, among the nonzero terms; 0 if they had to be damped.

 private:
  // Shifting a term alike in every class changes only its penalty, so the Hessian is singular that
  // way. The best shift is a median of the coefficients and of the points where the ridge would
  // balance each count of signs.
  void shift_classes() {
    const Index terms = objective_.options.gauge.size(), classes = target.size() / terms;
    auto by_class = target.reshaped(terms, classes);
    Vector shift = Vector::Zero(terms), points(2 * classes + 1);
    for (Index j = 0; j < terms; ++j) {
      if (l1_[j] == 0) continue;
      const double reach = l1_[j] / std::max(objective_.options.l2[j], 1e-200);
      points.head(classes) = by_class.row(j);
      for (Index k = 0; k <= classes; ++k)
        points[classes + k] = by_class.row(j).mean() + reach * double(2 * k - classes) / classes;
      std::nth_element(points.begin(), points.begin() + classes, points.end());
      shift[j] = points[classes];
    }
    by_class.colwise() -= shift;
    gradient_ -= hessian_ * Vector(shift.replicate(classes, 1));
  }

  // Says whether it was accurate. A term that reaches zero is pinned there: to let it back in
  // before the others adjust would zigzag.
  bool solve_nonzero() {
    std::vector<Index> working;
    for (Index j = 0; j < target.size(); ++j)
      if (target[j] != 0 || l1_[j] == 0) working.push_back(j);
    const Index count = Index(working.size());
    const Matrix inner = hessian_(working, working);
    Cholesky factor(objective_.team());
    const bool regular = factor.factor(inner, 1e-14);
    least_pivot = regular ? factor.least_pivot() : 0;
    if (!regular && !factor.factor_damped(inner)) return true;

    Vector now = target(working);
    const Vector pull = l1_(working).cwiseProduct(now.cwiseSign());
    Vector step = -factor.solve(gradient_(working) + pull);
    // How the free terms follow when each pinned one moves by 1.
    std::vector<std::pair<Index, Vector>> pins;
    for (Index j = 0;;) {
      const auto shrinking = pull.array() * step.array() < 0;
      const double room = shrinking.select(-now.array() / step.array(), 1).minCoeff(&j);
      if (!(room < 1)) break;
      now += room * step;
      Vector follow = factor.solve(Vector::Unit(count, j));
      for (const auto& [i, earlier] : pins) follow -= double(follow[i]) * earlier;
      pins.emplace_back(j, follow / follow[j]);
      step = (1 - room) * (step - step[j] * pins.back().second);
      now[j] = step[j] = 0;
    }
    now += step;
    for (Index k = 0; k < count; ++k)
      gradient_ += (now[k] - std::exchange(target[working[k]], now[k])) * hessian_.col(working[k]);
    return regular || pins.empty();
  }

  const Objective& objective_;
  const Matrix& hessian_;
  const Vector& l1_;
  Vector gradient_;  // Of the quadratic, at the target.
};

}  // namespace fastlogit
