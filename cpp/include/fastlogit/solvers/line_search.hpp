// How far to go along a step.
#pragma once

#include "fastlogit/solvers/step.hpp"

namespace fastlogit {

// The objective along the line: its value and slope at a length.
struct Tangent {
  double length, value, slope;
};

// Where two tangents meet: halfway for a parabola, and right at the kink where an outlying row
// crosses to the wrong side, which halving would take dozens of passes to find.
inline double between(const Tangent& low, const Tangent& high, double noise) {
  const double width = high.length - low.length;
  const double meeting = (low.value - high.value + high.slope * width) / (high.slope - low.slope);
  if (std::abs(high.value - low.value) <= noise) return low.length + width / 2;
  return low.length + (std::isfinite(meeting)
                           ? std::clamp(meeting, 1e-12 * width, 0.999 * width)
                           : std::sqrt((low.length + 1e-12 * width) * width) / 2);
}

struct Landing {
  Point point;
  double length;
};

// A lower point, with the Hessian that the proposal asks for. The first length is taken if it
// descends. With `stretch`, the search goes on for as long as the objective keeps falling, which
// crosses a tail in a few passes.
inline std::optional<Landing> line_search(const Objective& objective, const Point& point,
                                          const Proposal& proposal, bool stretch) {
  const Penalty& penalty = objective.penalty;
  const Vector& step = proposal.step;
  const auto at = [&](double length, Measure measure) {
    return objective.at(penalty.moved(point.coef, length * step), measure);
  };
  const double modelled = std::pow(proposal.decrement, 2) * objective.total_weight;
  const double first_slope = std::min(objective.slope(point, step), -modelled);
  const double room = std::max(penalty.room(point.coef, step), 1.0);
  Tangent low{0, point.value, first_slope};
  std::optional<Tangent> high;
  double length = proposal.length;
  for (int trial = 0; trial < 60; ++trial) {
    Point next = at(
        length, trial == 0 ? proposal.measure : Measure{Measure::none, 1, proposal.measure.single});
    if (proposal.solved) {
      if (!(next.value <= point.value + 10 * point.noise())) return {};
      return Landing{std::move(next), length};
    }
    Tangent here{length, next.value, next.gradient.dot(step)};
    // A coefficient that has just reached zero still has the slope of the side that it came from.
    for (Index j = 0; j < penalty.l1.size(); ++j)
      here.slope += penalty.piece(j, next.coef[j], -step[j]).slope * step[j];
    // Where the values differ by rounding alone, the slope tells an overshoot.
    const double allowance = here.slope <= -0.5 * first_slope ? point.noise() : -point.noise();
    const bool lower = next.finite() && (here.slope <= 0 || here.value <= low.value + allowance);
    const bool levelled = stretch ? here.slope >= 0.01 * first_slope || length == room
                                  : !high || here.slope >= 0.5 * first_slope;
    if (lower && levelled)
      return Landing{
          trial == 0 || !proposal.measure.kind ? std::move(next) : at(length, proposal.measure),
          length};
    if (lower)
      low = here;
    else
      high = here;
    length = high ? between(low, *high, point.noise()) : std::min(4 * length, room);
  }
  if (low.length == 0) return {};
  return Landing{at(low.length, proposal.measure), low.length};
}

}  // namespace fastlogit
