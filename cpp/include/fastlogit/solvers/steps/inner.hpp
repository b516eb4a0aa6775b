// A smaller problem whose optimum is a step of the larger one.
#pragma once

#include "fastlogit/data/subset.hpp"
#include "fastlogit/solvers/step.hpp"

namespace fastlogit {

// Minimises by steps that hold a whole Hessian.
using InnerSolver = Solution (*)(Evaluator&, const Baseline&, const Settings&);

// The problem with only some of its terms, and the others at zero.
class Narrowed {
 public:
  Narrowed(const Evaluator& whole, const Subset& subset)
      : evaluator(whole.on(subset.design, subset.scaling)), size_(whole.shape.size()) {
    for (Index first = 0; first < size_; first += whole.shape.terms)
      for (const Index term : subset.terms) kept_.push_back(first + term);
    for (Index j = size_ - whole.shape.own; j < size_; ++j) kept_.push_back(j);
  }

  Vector narrow(const Vector& coef) const { return coef.size() ? Vector(coef(kept_)) : coef; }

  Vector widen(const Vector& coef) const {
    Vector whole = Vector::Zero(size_);
    whole(kept_) = coef;
    return whole;
  }

  // It keeps the tolerances, and records nothing.
  Settings settings(const Settings& whole) const {
    Settings part;
    part.tol = whole.tol, part.pivot_floor = whole.pivot_floor,
    part.suspect_below = whole.suspect_below;
    part.penalty = whole.penalty.of(kept_, evaluator->shape.terms);
    return part;
  }

  const std::unique_ptr<Evaluator> evaluator;

 private:
  const Index size_;
  std::vector<Index> kept_;
};

}  // namespace fastlogit
