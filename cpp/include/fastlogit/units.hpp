// Between a C++ user's options and results, and the solver's standard coordinates.
#pragma once

#include <stdexcept>

#include "fastlogit/data/gathered.hpp"
#include "fastlogit/data/rearranged.hpp"
#include "fastlogit/families/binomial.hpp"
#include "fastlogit/families/conditional.hpp"
#include "fastlogit/families/ordinal.hpp"
#include "fastlogit/families/softmax.hpp"
#include "fastlogit/options.hpp"
#include "fastlogit/solvers/minimize.hpp"

namespace fastlogit::detail {

inline void require(bool good, const char* fault) {
  if (!good) throw std::invalid_argument(fault);
}

inline int thread_count(int asked) {
  return asked > 0 ? asked : int(std::thread::hardware_concurrency());
}

inline Response response(const Eigen::Ref<const Vector>& y, const Options& options) {
  const auto optional = [](const Vector& values) {
    return Column{values.size() ? values.data() : nullptr};
  };
  return {{y.data()}, optional(options.weights), optional(options.offset)};
}

inline Vector limits(const Vector& given, Index columns, double none) {
  return given.size() ? given : Vector::Constant(columns, none);
}

inline void check(const Design& design, Index outcomes, const Options& options) {
  const Vector &weights = options.weights, &offset = options.offset;
  const Index rows = design.rows, columns = design.terms() - 1;
  require(rows > 0 && outcomes == rows, "X and y must have the same rows, and some");
  require(
      !weights.size() || (weights.size() == rows && weights.allFinite() && weights.minCoeff() >= 0),
      "weights must be finite and not negative, one for each row");
  require(!offset.size() || (offset.size() == rows && offset.allFinite()),
          "offset must be finite, one for each row");
  require(options.l1 >= 0 && options.l2 >= 0 && std::isfinite(options.l1 + options.l2) &&
              options.tol > 0,
          "l1 and l2 must be finite and not negative, and tol must be positive");
  require(!options.covariance || options.l1 == 0, "a fit with l1 has no covariance");
  const Vector lower = limits(options.lower, columns, -simd::infinity),
               upper = limits(options.upper, columns, simd::infinity);
  require(lower.size() == columns && upper.size() == columns,
          "lower and upper need one limit for each column");
  require((lower.array() <= upper.array() && lower.array() < simd::infinity &&
           upper.array() > -simd::infinity)
              .all(),
          "lower must not be above upper, and neither may be NaN");
}

// Without a penalty, the first of several equations is the reference and stays at zero.
inline Settings settings(const Evaluator& rows, const Options& options) {
  const Index terms = rows.shape.terms, equations = rows.shape.equations;
  const Index columns = rows.design.terms() - 1;
  Vector scale = Vector::Ones(terms);
  scale.head(1 + columns) = rows.scaling.scale;
  Settings settings;
  settings.tol = options.tol, settings.max_iter = options.max_iter;
  settings.want_hessian = options.covariance;
  Penalty& penalty = settings.penalty;
  const auto strengths = [&](Vector by_term) -> Vector {
    by_term[0] = 0, by_term.tail(rows.shape.own).setZero();
    return by_term.replicate(equations, 1);
  };
  if (options.l1 > 0) penalty.l1 = strengths(options.l1 * scale.cwiseInverse());
  if (options.l2 > 0) penalty.l2 = strengths(options.l2 * scale.cwiseAbs2().cwiseInverse());
  if (options.lower.size() || options.upper.size()) {
    const auto standard = [&](const Vector& given, double none) -> Vector {
      Vector all = Vector::Constant(terms, none);
      all.segment(1, columns) = limits(given, columns, none);
      return all.cwiseProduct(scale);
    };
    penalty.lower = standard(options.lower, -simd::infinity),
    penalty.upper = standard(options.upper, simd::infinity);
  }
  if (equations > 1 && penalty.shrinks()) penalty.shared = terms;
  const Index reference = equations > 1 && !penalty.shrinks() ? terms : 0;
  for (Index j = 0; j < terms * equations; j += j < reference ? 1 : terms)
    if (j < reference || !options.intercept) penalty.held.push_back(j);
  return settings;
}

// Along the first axis. Several equations are given against the first.
inline Matrix to_user(Matrix standard, const Scaling& scaling, bool intercept) {
  const Index terms = scaling.scale.size(), equations = standard.rows() / terms;
  const Index shown = terms - !intercept, first = equations > 1;
  Matrix user((equations - first) * shown, standard.cols());
  for (Index k = first; k < equations; ++k) {
    auto own = standard.middleRows(k * terms, terms);
    if (first) own -= standard.topRows(terms);
    own.array().colwise() /= scaling.scale.array();
    own.row(0) -= scaling.centre.transpose().lazyProduct(own).eval();
    user.middleRows((k - first) * shown, shown) = own.bottomRows(shown);
  }
  return user;
}

// An ordinal model's thresholds take the intercept's place.
inline Matrix to_user(Matrix standard, const Evaluator& rows, bool intercept) {
  const Index own = rows.shape.own, columns = rows.design.terms() - 1;
  if (!rows.has_thresholds()) return to_user(std::move(standard), rows.scaling, intercept);
  const Matrix binary = to_user(standard.topRows(1 + columns), rows.scaling, true);
  Matrix user(standard.rows(), standard.cols());
  user.row(0) = -binary.row(0);
  user.middleRows(1, own) = standard.bottomRows(own).rowwise() - binary.row(0);
  user.bottomRows(columns) = binary.bottomRows(columns);
  return user;
}

inline Result result(Solution solution, const Evaluator& rows, const Settings& settings,
                     const Options& options) {
  Result result;
  result.stop = solution.stop, result.log_likelihood = -solution.loss,
  result.intercept = options.intercept;
  result.objectives = std::move(solution.objectives), result.seconds = std::move(solution.seconds);
  result.route = std::move(solution.route), result.offset = options.offset.size();
  result.coef = to_user(solution.coef, rows, options.intercept);
  Penalty fixed;
  fixed.held = settings.penalty.held;
  for (Index j = 1; j < settings.penalty.lower.size(); ++j) {
    const bool at_lower = solution.coef[j] == settings.penalty.lower[j];
    if (!at_lower && solution.coef[j] != settings.penalty.upper[j]) continue;
    result.coef[rows.shape.own + j - !options.intercept] =
        (at_lower ? options.lower : options.upper)[j - 1];
    result.at_bound.push_back(j - 1), fixed.held.push_back(j);
  }
  if (const Index size = solution.hessian.rows()) {
    fixed.add_to(solution.hessian, 1);
    Matrix root = solution.hessian.llt().matrixU().solve(Matrix::Identity(size, size));
    for (const Index j : fixed.held) root.row(j).setZero();
    result.covariance_root = to_user(std::move(root), rows, options.intercept);
    for (const Index j : result.at_bound)
      result.covariance_root.row(rows.shape.own + j + options.intercept).setConstant(std::nan(""));
  }
  return result;
}

// The best constant probabilities, from each class's weight. Two classes take one equation.
inline Baseline baseline(const Vector& by_class, const Shape& shape, const Options& options) {
  require(by_class.size() > 1 && by_class.minCoeff() > 0,
          "y has only one class, or a class has no weight");
  const double total = by_class.sum();
  const Vector logs =
      (options.intercept ? Vector(by_class / total)
                         : Vector::Constant(by_class.size(), 1 / double(by_class.size())))
          .array()
          .log();
  Baseline null{Vector::Zero(shape.size()), -by_class.dot(logs), total};
  null.coef(Eigen::seqN(0, shape.equations, shape.terms)) =
      logs.tail(shape.equations).array() - logs[0];
  return null;
}

// Makes the baseline the best intercept beside the offset, with any coefficients of the family's
// own.
inline void fit_beside_offset(Baseline& null, const Evaluator& rows, const Options& options) {
  Design bare;
  bare.rows = rows.design.rows;
  const Subset intercept(bare, Scaling::none(1), {0});
  const Narrowed part(rows, intercept);
  Settings asked;
  asked.pivot_floor = asked.suspect_below = 0;
  if (!options.intercept) asked.penalty.held = {0};
  const Solution fitted =
      minimize(*part.evaluator, {part.narrow(null.coef), simd::infinity, null.total_weight}, asked);
  null.coef = part.widen(fitted.coef), null.loss = fitted.loss;
}

// Nobody is at hand to remove collinear columns, so it goes on for as long as the Hessian has
// digits.
inline Result solve(Evaluator& rows, Baseline null, const Options& options) {
  if (options.offset.size()) fit_beside_offset(null, rows, options);
  Settings asked = settings(rows, options);
  asked.pivot_floor = asked.penalty.shrinks() ? 0 : 1e-12;
  if (asked.penalty.shrinks()) asked.suspect_below = 0;
  Solution solution = minimize(rows, null, asked);
  require(solution.stop != Stop::not_finite, "X has a value that is not finite, or overflows");
  if (solution.stop ==
      Stop::diverging) {  // It may be only an outlier's tail, or a limit's. Those end.
    asked.max_iter = std::min(options.max_iter, int(solution.objectives.size()) + 30),
    asked.suspect_below = 0;
    if (Solution further = minimize(rows, null, asked); further.stop == Stop::converged)
      solution = std::move(further);
  }
  return result(std::move(solution), rows, asked, options);
}

}  // namespace fastlogit::detail
