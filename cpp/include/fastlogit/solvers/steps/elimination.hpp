// Newton's step with absorbed effects, by block elimination: the terms' step is that of what the
// factors leave of them, and the effects follow. Early steps eliminate only loosely.
#pragma once

#include "fastlogit/families/absorbed.hpp"
#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/step.hpp"

namespace fastlogit {

class Elimination : public Step {
 public:
  explicit Elimination(const Objective& objective)
      : Step(objective), rows_(static_cast<Absorbed&>(objective.evaluator)) {
    std::vector<Index> terms(rows_.design.terms());
    std::iota(terms.begin(), terms.end(), 0);
    of_terms_ = objective.penalty.of(terms, 0);
  }

  const char* name() const override { return "block elimination"; }

  std::optional<Proposal> propose(Point& point) override {
    const double tol = objective.settings.tol;
    // Near the optimum, each decrement is about the square of the last.
    const double expected = last_decrement_ * last_decrement_;
    const bool closing = expected <= tol / 10 || last_decrement_ <= tol;
    const bool solved =
        rows_.eliminate(point.coef, closing ? 0 : std::min(expected, 0.02),
                        closing ? Absorbed::final_accuracy : std::min(0.1 * last_decrement_, 0.01),
                        closing ? 1e-3 : std::clamp(last_decrement_, 1e-3, 0.03));
    const Within& within = rows_.within;
    const Index terms = within.gram.rows();
    Matrix hessian = point.sums.hessian = rows_.hessian();
    if (!hessian.allFinite()) return trouble(Stop::not_finite);
    of_terms_.add_to(hessian, objective.total_weight);
    Vector pull = within.gram.col(0), whole = within.squares;
    if (of_terms_.l2.size())
      pull -= of_terms_.l2.cwiseProduct(point.coef.head(terms)), whole += of_terms_.l2;
    for (const Index j : of_terms_.held) pull[j] = 0, whole[j] = hessian(j, j);

    Cholesky factor(rows_.team);
    const bool regular = factor.factor(hessian, 1e-14);
    // A term that the factors explain is as collinear as one that other terms do.
    const double kept = (hessian.diagonal().array() / whole.array().max(1e-300)).minCoeff();
    const double floor = objective.settings.pivot_floor;
    if (floor > 0 && !(regular && std::min(factor.least_pivot(), kept) > floor))
      return trouble(Stop::singular);
    if (!regular && !factor.factor_damped(hessian)) return trouble(Stop::flat);

    Proposal proposal{Vector(point.coef.size())};
    Vector mixture = -(proposal.step.head(terms) = factor.solve(pull));
    mixture[0] = 1;
    proposal.step.segment(terms, within.first.cols()) =
        within.first.topRows(terms).transpose() * mixture;
    proposal.step.tail(within.later.cols()) = within.later.topRows(terms).transpose() * mixture;
    last_decrement_ = proposal.decrement = objective.decrement(-point.gradient.dot(proposal.step));
    if (closing && solved) proposal.bound = proposal.decrement;
    proposal.exact = true, proposal.regular = regular;
    return proposal;
  }

 private:
  Absorbed& rows_;
  Penalty of_terms_;
  double last_decrement_ = 1;
};

}  // namespace fastlogit
