// The front door for C++ users: logistic regression on Eigen types.
//
// X is any dense or sparse matrix. Dense doubles and floats, and compressed row-major sparse
// doubles, are read in place. Bad input throws std::invalid_argument.
#pragma once

#include "fastlogit/data/from_eigen.hpp"
#include "fastlogit/passes/predict.hpp"
#include "fastlogit/units.hpp"

namespace fastlogit {

namespace detail {

inline Result fit(const Design& design, const Eigen::Ref<const Vector>& y, const Options& options) {
  check(design, y.size(), options);
  require((y.array() >= 0 && y.array() <= 1).all(), "y must lie in [0, 1]");
  const Vector& w = options.weights;
  const Eigen::Vector2d by_class = w.size()
                                       ? Eigen::Vector2d(w.dot((1 - y.array()).matrix()), w.dot(y))
                                       : Eigen::Vector2d(double(y.size()) - y.sum(), y.sum());
  Team team(thread_count(options.threads));
  const Scaling scaling = probe_scaling(design, options.intercept);
  const Rearranged read(design);
  Binomial rows(read.design, scaling, team, response(y, options), y.mean());
  return solve(rows, by_class, options);
}

inline MultinomialResult fit_multinomial(const Design& design,
                                         const Eigen::Ref<const Vector>& labels,
                                         const Options& options) {
  check(design, labels.size(), options);
  require((labels.array() >= 0 && labels.array() < double(design.rows) &&
           labels.array() == labels.array().floor())
              .all(),
          "labels must be the whole numbers from 0 to classes - 1");
  require(!options.offset.size() && !options.lower.size() && !options.upper.size(),
          "offset, lower and upper do not apply to several classes");
  Vector by_class = Vector::Zero(Index(labels.maxCoeff()) + 1);
  for (Index i = 0; i < design.rows; ++i)
    by_class[Index(labels[i])] += options.weights.size() ? options.weights[i] : 1;
  const Index classes = by_class.size();
  Team team(thread_count(options.threads));
  const Scaling scaling = probe_scaling(design, options.intercept);
  Softmax rows(design, scaling, team, response(labels, options), classes,
               by_class.minCoeff() / by_class.sum());
  Result flat = solve(rows, by_class, options);
  return {{flat.stop,
           flat.coef.reshaped(flat.coef.size() / (classes - 1), classes - 1).transpose(),
           std::move(flat.covariance_root),
           flat.log_likelihood,
           std::move(flat.objectives),
           std::move(flat.seconds),
           std::move(flat.route),
           {},
           flat.intercept}};
}

// From a column of coefficients for each equation.
inline Matrix predict_proba(const Design& design, const Matrix& by_term, bool intercept,
                            const Vector& offset) {
  require(by_term.rows() == design.terms() - !intercept, "X must have the columns of the fit");
  require(!offset.size() || offset.size() == design.rows,
          "offset must have one value for each row");
  Matrix coef = Matrix::Zero(design.terms(), by_term.cols()), out(by_term.cols(), design.rows);
  coef.bottomRows(by_term.rows()) = by_term;
  Team team(thread_count(0));
  Sweep sweep(design, Scaling::none(design.terms()), team, Passes::with_vectors);
  const bool finite =
      coef.cols() > 1
          ? predict_classes(sweep, coef.reshaped(), true, out.data())
          : predict(sweep, coef, {offset.size() ? offset.data() : nullptr}, true, out.data());
  require(finite, "X or the offset has a value that is not finite");
  return out.transpose();
}

}  // namespace detail

// `y` holds 0 and 1, or proportions.
template <class Predictors, class Outcomes>
Result fit(const Eigen::EigenBase<Predictors>& X, const Eigen::DenseBase<Outcomes>& y,
           const Options& options = {}) {
  return detail::fit(View<Predictors>(X.derived()).design,
                     y.derived().template cast<double>().matrix(), options);
}

// `labels` holds the whole numbers from 0 to classes - 1. A penalty treats the classes alike.
template <class Predictors, class Labels>
MultinomialResult fit_multinomial(const Eigen::EigenBase<Predictors>& X,
                                  const Eigen::DenseBase<Labels>& labels,
                                  const Options& options = {}) {
  return detail::fit_multinomial(View<Predictors>(X.derived()).design,
                                 labels.derived().template cast<double>().matrix(), options);
}

// One column, for the event. A model that was fitted with an offset needs that of these rows.
template <class Predictors>
Matrix predict_proba(const Result& result, const Eigen::EigenBase<Predictors>& X,
                     const Vector& offset = {}) {
  detail::require(offset.size() || !result.offset,
                  "the model was fitted with an offset, so these rows need one");
  return detail::predict_proba(View<Predictors>(X.derived()).design, result.coef, result.intercept,
                               offset);
}

// One column for each class.
template <class Predictors>
Matrix predict_proba(const MultinomialResult& result, const Eigen::EigenBase<Predictors>& X) {
  Matrix coef(result.coef.cols(), result.coef.rows() + 1);
  coef << Vector::Zero(coef.rows()), result.coef.transpose();
  return detail::predict_proba(View<Predictors>(X.derived()).design, coef, result.intercept, {});
}

}  // namespace fastlogit
