// A way to minimise the quadratic model of the objective around a point.
#pragma once

#include "fastlogit/solvers/objective.hpp"

namespace fastlogit {

// The decrement below which a slow descent is a tail, and not just far from the optimum. On a tail,
// some rows are almost certain of their labels, and each Newton step adds only one to their
// log-odds.
constexpr double tail_decrement = 1e-4;

// A float32 Hessian with a smaller squared pivot has too few digits left.
constexpr double rough_pivot_floor = 1e-5;

struct Proposal {
  Vector step;
  double decrement = 0;  // As the step's own model has it.
  // At least the decrement on all the rows, where the step can tell.
  double bound = simd::infinity;
  // Whether the step has made sure by itself that the curvature behind `bound` survives it.
  bool settled = false;
  bool exact = false;    // Whether the model has the exact Hessian of this very point.
  bool regular = true;   // Whether that needed no damping.
  bool solved = false;   // Whether a fit of its own found it, so that no search can improve it.
  bool counts = true;    // Whether it ends an iteration. Several cheap steps may make one.
  double length = 1;     // The multiple of the step to try first.
  Measure measure = {};  // The Hessian to measure where it lands.
  std::optional<Stop> trouble = {};  // Why the fit must end here.
};

inline Proposal trouble(Stop why) {
  Proposal proposal;
  proposal.trouble = why;
  return proposal;
}

// For a step that can bound the decrement without moving.
inline Proposal stay(const Point& point, double bound) {
  return {Vector::Zero(point.coef.size()), 0, bound, true};
}

class Step {
 public:
  explicit Step(const Objective& objective) : objective(objective) {}
  virtual ~Step() = default;

  virtual const char* name() const = 0;
  // The Hessian to measure at the start, if this step is to come first.
  virtual Measure first_measure() { return {}; }
  // It may evaluate the point again, to measure a Hessian. Nothing hands over to the next step.
  virtual std::optional<Proposal> propose(Point& point) = 0;
  // After the proposal was taken, `length` times over.
  virtual void learn(const Point& /*before*/, Point& /*after*/, double /*length*/) {}

  bool retired = false;  // If so, it is not asked again.

 protected:
  std::nullopt_t retire() {
    retired = true;
    return std::nullopt;
  }

  const Objective& objective;
};

using Steps = std::vector<std::unique_ptr<Step>>;

// Counts cheap steps as one iteration for each tenfold cut in the decrement.
class Decades {
 public:
  bool ends_one(double decrement) {
    if (mark_ > 0 && decrement > mark_ / 10) return false;
    return std::exchange(mark_, decrement) > 0;
  }

 private:
  double mark_ = 0;
};

}  // namespace fastlogit
