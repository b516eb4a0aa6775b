// A ridge on a few long rows. The optimum is a combination of those rows, so a fit with one term a
// row finds it. Its rounding errors are those of X X', so the answer is then checked on X.
#pragma once

#include "fastlogit/solvers/cholesky.hpp"
#include "fastlogit/solvers/steps/inner.hpp"

namespace fastlogit {

// It serves every multiple of one ridge.
struct RowProducts {
  Vector inverse_ridge;  // By term.
  Matrix root;           // R, with R R' = X diag(inverse_ridge) X'. Empty if there is none.
  Vector last;           // The last fit's coefficients on its columns.
};

class RowSpace : public Step {
 public:
  RowSpace(const Objective& objective, const Baseline& baseline, RowProducts& kept,
           InnerSolver solver)
      : Step(objective), baseline_(baseline), kept_(kept), solver_(solver) {}

  const char* name() const override { return "row space"; }

  std::optional<Proposal> propose(Point& point) override {
    if (std::exchange(proposed_, true)) return check(point);
    const Shape& shape = objective.shape;
    const Penalty& penalty = objective.penalty;
    Evaluator& whole = objective.evaluator;
    if (!(penalty.l2.segment(1, shape.terms - 1).minCoeff() > 0) || !measure()) return retire();

    const Index rows = shape.rows;
    Design design;
    design.rows = rows;
    for (Index j = 0; j < rows; ++j) design.columns.push_back({kept_.root.col(j).data()});
    const Scaling scaling = Scaling::none(rows + 1);
    const Solution inner = solver_(*whole.on(design, scaling), inner_baseline(), inner_settings());
    if (inner.stop != Stop::converged) return retire();
    kept_.last = inner.coef;

    Proposal proposal{-point.coef};
    for (Index k = 0; k < shape.equations; ++k) {
      const auto own = inner.coef.segment(k * (rows + 1), rows + 1);
      const Vector shares =
          kept_.root.transpose().triangularView<Eigen::Upper>().solve(own.tail(rows));
      Vector coef =
          transposed(whole.light_sweep(), {shares.data()}).cwiseProduct(kept_.inverse_ridge);
      coef[0] = own[0];
      proposal.step.segment(k * shape.terms, shape.terms) += coef;
    }
    proposal.solved = true;
    return proposal;
  }

 private:
  bool measure() {
    if (kept_.inverse_ridge.size()) return kept_.root.size();
    Evaluator& whole = objective.evaluator;
    kept_.inverse_ridge = objective.penalty.l2.head(objective.shape.terms).cwiseInverse();
    Matrix products = row_products(whole.design, whole.scaling, kept_.inverse_ridge, whole.team);
    Cholesky factor(whole.team);
    if (factor.factor(products, 0, 1e-12)) kept_.root = factor.root();
    return kept_.root.size();
  }

  Baseline inner_baseline() const {
    const Shape& shape = objective.shape;
    Baseline inner{Vector::Zero(shape.equations * (shape.rows + 1)), baseline_.loss,
                   baseline_.total_weight};
    for (Index k = 0; k < shape.equations; ++k)
      inner.coef[k * (shape.rows + 1)] = baseline_.coef[k * shape.terms];
    return inner;
  }

  Settings inner_settings() const {
    const Shape& shape = objective.shape;
    const Penalty& penalty = objective.penalty;
    Vector ridge = Vector::Constant(shape.rows + 1, penalty.l2[1] * kept_.inverse_ridge[1]);
    ridge[0] = 0;
    Settings settings;
    settings.tol = objective.settings.tol / 10, settings.pivot_floor = settings.suspect_below = 0;
    settings.start = kept_.last;
    settings.penalty.l2 = ridge.replicate(shape.equations, 1);
    settings.penalty.shared = penalty.shared ? shape.rows + 1 : 0;
    for (const Index j : penalty.held)
      settings.penalty.held.push_back(j / shape.terms * (shape.rows + 1));
    return settings;
  }

  // The inner fit has settled the intercepts, and the ridge bounds how far off the slopes are.
  std::optional<Proposal> check(const Point& point) {
    const auto l2 = objective.penalty.l2.array();
    const double bound =
        objective.decrement((l2 > 0).select(point.gradient.array().square() / l2, 0).sum());
    if (bound <= objective.settings.tol) return stay(point, bound);
    return retire();
  }

  const Baseline& baseline_;
  RowProducts& kept_;
  const InnerSolver solver_;
  bool proposed_ = false;
};

}  // namespace fastlogit
