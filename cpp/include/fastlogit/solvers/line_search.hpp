// How far to go along a Newton step.
#pragma once

#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

// The loss along the line: its value and slope at a length.
struct Tangent {
  double length, loss, slope;
};

// Where two tangents meet: halfway for a parabola, and right at the kink where an outlying row
// crosses to the wrong side, which halving would take dozens of passes to find.
inline double between(const Tangent& low, const Tangent& high) {
  const double width = high.length - low.length;
  const double meeting = (low.loss - high.loss + high.slope * width) / (high.slope - low.slope);
  if (std::abs(high.loss - low.loss) <= 1e-13 * low.loss) return low.length + width / 2;
  return low.length + (std::isfinite(meeting) ? std::clamp(meeting, 1e-12 * width, 0.999 * width)
                                              : 1e-6 * width);
}

// Newton's step from the null model is a least-squares fit, and falls short. Dividing it by 1 - R^2
// gives the estimate of linear discriminant analysis, which saves about one iteration.
inline Vector discriminant_step(const Objective& objective, const Point& null, const Vector& step) {
  if (step.size() > objective.evaluator.sweep.layout.terms) return step;  // Two classes only.
  return step / (1 - std::min(std::pow(objective.decrement(null, step), 2), 0.5));
}

// Moves `point` to a lower one that has the given curvature, or returns false. The full step is
// taken if it descends. With `stretch`, the search goes on for as long as the loss keeps falling:
// on the exponential tail of one row's loss, each Newton step gains only one in its log-odds.
template <class Function>
bool line_search(Function& objective, Point& point, const Vector& step, Curvature curvature,
                 bool stretch = false) {
  const double first_slope = point.gradient.dot(step);
  Tangent low{0, point.loss, first_slope};
  std::optional<Tangent> high;
  double length = 1;
  for (int trial = 0; trial < 60; ++trial) {
    Point next = objective.at(point.coef + length * step, trial == 0 ? curvature : Curvature{});
    const Tangent here{length, next.loss, next.gradient.dot(step)};
    // Where the losses differ by rounding alone, the slope tells an overshoot.
    const double allowance = here.slope <= -0.5 * first_slope ? point.noise() : -point.noise();
    const bool lower = next.finite() && (here.slope <= 0 || here.loss <= low.loss + allowance);
    const bool levelled = here.slope >= (stretch ? 0.01 : high ? 0.5 : 1) * first_slope;
    if (lower && levelled) {
      point = trial == 0 ? std::move(next) : objective.at(next.coef, curvature);
      return true;
    }
    if (lower)
      low = here;
    else
      high = here;
    length = high ? between(low, *high) : 4 * length;
  }
  if (low.length > 0) point = objective.at(point.coef + low.length * step, curvature);
  return low.length > 0;
}

}  // namespace fastlogit
