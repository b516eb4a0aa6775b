// The loss plus the penalty.
#pragma once

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/solvers/task.hpp"

namespace fastlogit {

struct Point {
  Vector coef;
  Sums sums;         // Of the loss alone.
  Measure measured;  // Which Hessian they hold.
  double value = 0;  // Of the whole objective.
  Vector gradient;   // Of its smooth part, and zero for held coefficients.

  bool finite() const { return std::isfinite(value) && std::isfinite(gradient.sum()); }
  // Two values closer than this cannot be told apart.
  double noise() const { return (sums.single ? 1e-7 : 1e-13) * std::abs(value); }
};

class Objective {
 public:
  Objective(Evaluator& evaluator, const Settings& settings, double total_weight,
            Subsample rows = {})
      : evaluator(evaluator),
        shape(evaluator.shape),
        settings(settings),
        penalty(settings.penalty),
        total_weight(total_weight),
        rows_(std::move(rows)) {}

  Point at(Vector coef, Measure measure = {}) const {
    Sums sums = evaluator.evaluate(coef, measure, rows_);
    return priced({std::move(coef), std::move(sums), measure, 0, {}});
  }

  // Under this objective's penalty, whichever the point had before.
  Point priced(Point point) const {
    point.value = point.sums.loss + penalty.ridge(point.coef) + penalty.lasso(point.coef);
    if (penalty.l2.size())
      point.gradient = point.sums.gradient + penalty.l2.cwiseProduct(point.coef);
    else
      point.gradient = point.sums.gradient;
    for (const Index j : penalty.held) point.gradient[j] *= 0;  // A NaN in its column still shows.
    return point;
  }

  // From the loss's.
  Matrix hessian(Matrix of_loss) const {
    penalty.add_to(of_loss, total_weight);
    return of_loss;
  }

  // By convexity the objective starts to fall at least this fast along the step.
  double slope(const Point& point, const Vector& step) const {
    if (!penalty.l1.size()) return point.gradient.dot(step);
    const auto growth = (point.coef + step).cwiseAbs() - point.coef.cwiseAbs();
    return point.gradient.dot(step) + penalty.l1.dot(growth);
  }

  // From step' H step.
  double decrement(double squared) const {
    return std::sqrt(std::max(squared, 0.0) / total_weight);
  }

  // The root mean square change in log-odds of a step with this decrement, weighted by curvature.
  double typical_move(const Point& point, double decrement) const {
    return decrement * std::sqrt(total_weight / point.sums.curvature);
  }

  Evaluator& evaluator;
  const Shape& shape;
  const Settings& settings;
  const Penalty& penalty;
  const double total_weight;

 private:
  const Subsample rows_;
};

}  // namespace fastlogit
