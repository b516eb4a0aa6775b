// For a wide problem with few terms in use: the optimum of those and of some that most want in. It
// passes the turn while they are too many.
#pragma once

#include "fastlogit/solvers/steps/inner.hpp"

namespace fastlogit {

class WorkingSet : public Step {
 public:
  // `squares` keeps each term's weighted sum of squares, once that is known.
  WorkingSet(const Objective& objective, Index most, Vector& squares, InnerSolver solver)
      : Step(objective),
        most_(most / objective.shape.equations),
        squares_(squares),
        solver_(solver) {}

  const char* name() const override { return "working set"; }

  std::optional<Proposal> propose(Point& point) override {
    Evaluator& whole = objective.evaluator;
    const Vector pull = objective.penalty.subgradient(point.coef, point.gradient);
    if (point.value == reached_ && !is_wanted_outside(pull))
      return stay(point, objective.settings.tol);
    if (!choose_terms(point, pull)) return {};

    const Subset subset(whole.design, whole.scaling,
                        {terms_.begin(), terms_.end() - whole.shape.own});
    const Narrowed part(whole, subset);
    Settings settings = part.settings(objective.settings);
    settings.start = part.narrow(point.coef);
    const Solution inner = solver_(
        *part.evaluator, {settings.start, simd::infinity, objective.total_weight}, settings);
    if (inner.stop != Stop::converged) return trouble(inner.stop);
    Proposal proposal{part.widen(inner.coef) - point.coef};
    proposal.solved = true;
    return proposal;
  }

  void learn(const Point&, Point& after, double) override { reached_ = after.value; }

 private:
  // The inner fit has passed the stopping rule, so this is all that is left of it.
  bool is_wanted_outside(const Vector& pull) const {
    std::vector<bool> inside(objective.shape.terms);
    for (const Index term : terms_) inside[term] = true;
    for (Index j = 0; j < pull.size(); ++j)
      if (std::abs(pull[j]) > 1e-9 * objective.penalty.l1_at(j) &&
          !inside[j % objective.shape.terms])
        return true;
    return false;
  }

  // Those in use, and as many again of those that most want in.
  bool choose_terms(const Point& point, const Vector& pull) {
    const Shape& shape = objective.shape;
    Evaluator& whole = objective.evaluator;
    if (!squares_.size()) squares_ = moments(whole.light_sweep(), whole.response.weights).row(1);
    std::vector<std::pair<double, Index>> wanting;
    terms_.clear(), reached_ = -1;
    for (Index term = 0; term < shape.terms; ++term) {
      bool used = term == 0;
      double urge = 0;
      for (Index j = term; j < shape.size(); j += shape.terms) {
        used |= point.coef[j] != 0 || !objective.penalty.at_kink(j, 0);
        urge = std::max(urge, std::abs(pull[j]));
      }
      if (used)
        terms_.push_back(term);
      else if (urge > 0)
        wanting.emplace_back(-urge * urge / (squares_[term] / 4 + objective.penalty.l2_at(term)),
                             term);
    }
    const Index used = Index(terms_.size()), wanted = Index(wanting.size());
    const Index entering = std::min(wanted, std::max({used, 100 / shape.equations, Index{1}}));
    // With many rows, so many candidates will not come down to a few.
    if (used + entering > most_ || std::min(wanted, shape.rows / 10) > 3 * most_) return false;
    std::partial_sort(wanting.begin(), wanting.begin() + entering, wanting.end());
    for (Index k = 0; k < entering; ++k) terms_.push_back(wanting[k].second);
    std::sort(terms_.begin(), terms_.end());
    return true;
  }

  const Index most_;  // Terms.
  Vector& squares_;
  const InnerSolver solver_;
  std::vector<Index> terms_;
  double reached_ = -1;  // The objective after its last step: another step may have moved since.
};

}  // namespace fastlogit
