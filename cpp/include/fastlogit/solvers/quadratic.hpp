// The minimum of the quadratic model plus the penalty's kinks, from a whole Hessian.
//
// Without kinks it is Newton's step, by Cholesky. With them, coordinate descent finds which
// coefficients rest on one. It crawls on correlated columns, so the others are then solved for
// directly, as far as they keep to their smooth pieces.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

struct Minimum {
  Vector step;
  double decrement = 0;
  // Squared, among the coefficients off their kinks; 0 if the Hessian had to be damped.
  double least_pivot = 1;
};

class Quadratic {
 public:
  // `of_loss` is the Hessian without the penalty.
  static Minimum minimum(const Objective& objective, const Point& point, const Matrix& of_loss) {
    const Penalty& penalty = objective.penalty;
    if (!penalty.shrinks() && penalty.held.empty())
      return Quadratic(objective, point, of_loss).solve();
    return Quadratic(objective, point, objective.hessian(of_loss)).solve();
  }

 private:
  Quadratic(const Objective& objective, const Point& point, const Matrix& hessian)
      : objective_(objective),
        penalty_(objective.penalty),
        point_(point),
        hessian_(hessian),
        factor_(objective.evaluator.team) {}

  Minimum solve() {
    if (!penalty_.has_kinks()) {
      Vector step =
          factor(hessian_) ? Vector(-factor_.solve(point_.gradient)) : 0 * point_.gradient;
      const double decrement = objective_.decrement(-point_.gradient.dot(step));
      return {std::move(step), decrement, least_pivot_};
    }
    target_ = point_.coef, gradient_ = point_.gradient;
    bool solved = false;
    for (int round = 0; round < 200 && objective_.evaluator.team.proceed(0); ++round) {
      if (descend_coordinates() == 0 && solved) break;
      // Pieces may change again after a quiet sweep, and sweeps are cheap beside a factoring.
      for (Index more = (target_.array() != 0).count() / 32; more > 0; --more)
        descend_coordinates();
      if (penalty_.shared) shift_equations();
      solved = solve_off_kinks();
    }
    Vector step = target_ - point_.coef;
    const double decrement = objective_.decrement(step.dot(hessian_ * step));
    return {std::move(step), decrement, least_pivot_};
  }

  bool factor(const Matrix& hessian) {
    least_pivot_ = factor_.factor(hessian, 1e-14) ? factor_.least_pivot() : 0;
    return least_pivot_ > 0 || factor_.factor_damped(hessian);
  }

  // Sweeps until one leaves every coefficient on its piece or kink, and returns how many did not.
  int descend_coordinates() {
    constexpr int most = 50;
    for (int sweep = 0; sweep < most; ++sweep) {
      bool settled = true;
      for (Index j = 0; j < target_.size(); ++j) {
        const double old = target_[j], curvature = std::max(hessian_(j, j), 1e-300);
        const double pull = curvature * old - gradient_[j], l1 = penalty_.l1_at(j);
        // The margin keeps a duplicate column from entering on rounding error.
        if (old == 0 ? std::abs(pull) <= l1 * (1 + 1e-10) : gradient_[j] == 0 && l1 == 0) continue;
        const double now = target_[j] = penalty_.proximal(j, pull, curvature);
        if (now == old) continue;
        gradient_ += (now - old) * hessian_.col(j);
        settled &=
            !penalty_.at_kink(j, old) && !penalty_.at_kink(j, now) && (l1 == 0 || now * old > 0);
      }
      if (settled) return sweep;
    }
    return most;
  }

  // Shifting a term alike in every equation changes only its penalty, so the Hessian is singular
  // that way. The best shift is a median of the coefficients and of the points where the ridge
  // would balance each count of signs.
  void shift_equations() {
    const Index terms = penalty_.shared, count = target_.size() / terms;
    auto by_equation = target_.reshaped(terms, count);
    Vector shift = Vector::Zero(terms), points(2 * count + 1);
    for (Index j = 0; j < terms; ++j) {
      if (penalty_.l1_at(j) == 0) continue;
      const double reach = penalty_.l1[j] / std::max(penalty_.l2_at(j), 1e-200);
      points.head(count) = by_equation.row(j);
      for (Index k = 0; k <= count; ++k)
        points[count + k] =
            by_equation.row(j).mean() + reach * double(2 * k - count) / double(count);
      std::nth_element(points.begin(), points.begin() + count, points.end());
      shift[j] = points[count];
    }
    by_equation.colwise() -= shift;
    gradient_ -= hessian_ * Vector(shift.replicate(count, 1));
  }

  // Says whether it was accurate. A coefficient that reaches a kink is pinned there: to let it back
  // in before the others adjust would zigzag.
  bool solve_off_kinks() {
    std::vector<Index> free;
    for (Index j = 0; j < target_.size(); ++j)
      if (!penalty_.at_kink(j, target_[j])) free.push_back(j);
    const Index count = Index(free.size());
    if (!count || !factor(hessian_(free, free))) return true;

    Vector now = target_(free), pull = gradient_(free), low(count), high(count);
    for (Index k = 0; k < count; ++k) {
      const Piece piece = penalty_.piece(free[k], now[k], 0);
      low[k] = piece.low, high[k] = piece.high, pull[k] += piece.slope;
    }
    Vector step = -factor_.solve(pull);
    // How the free coefficients follow when each pinned one moves by 1.
    std::vector<std::pair<Index, Vector>> pins;
    for (Index j = 0; Index(pins.size()) < count;) {
      const Vector edge = (step.array() > 0).select(high, low);
      const double room =
          (step.array() != 0).select((edge - now).array() / step.array(), 1).minCoeff(&j);
      if (!(room < 1)) break;
      now += room * step;
      Vector follow = factor_.solve(Vector::Unit(count, j));
      for (const auto& [i, earlier] : pins) follow -= double(follow[i]) * earlier;
      pins.emplace_back(j, follow / follow[j]);
      step = (1 - room) * (step - step[j] * pins.back().second);
      now[j] = edge[j], step[j] = 0;
    }
    now = (now + step).cwiseMax(low).cwiseMin(high);
    for (Index k = 0; k < count; ++k)
      gradient_ += (now[k] - std::exchange(target_[free[k]], now[k])) * hessian_.col(free[k]);
    return least_pivot_ > 0 || pins.empty();
  }

  const Objective& objective_;
  const Penalty& penalty_;
  const Point& point_;
  const Matrix& hessian_;
  Cholesky factor_;
  double least_pivot_ = 1;
  Vector target_, gradient_;  // The gradient is the quadratic's, at the target.
};

}  // namespace fastlogit
