// The front door for C++ users: logistic regression on Eigen types.
//
// X is any dense or sparse matrix. Dense doubles and floats, and compressed row-major sparse
// doubles, are read in place. Bad input throws std::invalid_argument.
#pragma once

#include <unordered_map>

#include "fastlogit/data/from_eigen.hpp"
#include "fastlogit/fits.hpp"

namespace fastlogit {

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

// Proportional odds, for `labels` from 0 to levels - 1: logit P(label <= k) = threshold[k] - X b.
template <class Predictors, class Labels>
OrdinalResult fit_ordinal(const Eigen::EigenBase<Predictors>& X,
                          const Eigen::DenseBase<Labels>& labels, const Options& options = {}) {
  return detail::fit_ordinal(View<Predictors>(X.derived()).design,
                             labels.derived().template cast<double>().matrix(), options);
}

// The conditional logit, which has no intercept. `sets` holds any whole number for each row.
template <class Predictors, class Outcomes, class Labels>
ConditionalResult fit_conditional(const Eigen::EigenBase<Predictors>& X,
                                  const Eigen::DenseBase<Outcomes>& y,
                                  const Eigen::DenseBase<Labels>& sets,
                                  const Options& options = {}) {
  return detail::fit_conditional(View<Predictors>(X.derived()).design,
                                 y.derived().template cast<double>().matrix(),
                                 detail::set_labels(sets), options);
}

// One column, for the event. A model that was fitted with an offset needs that of these rows.
template <class Predictors>
Matrix predict_proba(const Result& result, const Eigen::EigenBase<Predictors>& X,
                     const Vector& offset = {}) {
  detail::require_offset(result, offset);
  return detail::predict_proba(View<Predictors>(X.derived()).design, result.coef, result.intercept,
                               offset);
}

// One column for each level.
template <class Predictors>
Matrix predict_proba(const OrdinalResult& result, const Eigen::EigenBase<Predictors>& X,
                     const Vector& offset = {}) {
  detail::require_offset(result, offset);
  const Index cuts = result.levels - 1;
  const Eigen::ArrayXd z =
      detail::predict_proba(View<Predictors>(X.derived()).design,
                            result.coef.tail(result.coef.size() - cuts), false, offset, false);
  Matrix p(z.size(), result.levels);
  for (Index k = 0; k <= cuts; ++k) {
    const double low = k ? result.coef[k - 1] : -simd::infinity,
                 high = k < cuts ? result.coef[k] : simd::infinity;
    p.col(k) = -std::expm1(low - high) / (1 + (low - z).exp()) / (1 + (z - high).exp());
  }
  return p;
}

// One column: each row's chance of being its set's one event.
template <class Predictors, class Labels>
Matrix predict_proba(const ConditionalResult& result, const Eigen::EigenBase<Predictors>& X,
                     const Eigen::DenseBase<Labels>& sets, const Vector& offset = {}) {
  detail::require_offset(result, offset);
  Vector z = detail::predict_proba(View<Predictors>(X.derived()).design, result.coef, false, offset,
                                   false);
  detail::require(sets.size() == z.size(), "sets must have one label for each row");
  const std::vector<std::int64_t> labels = detail::set_labels(sets);
  std::unordered_map<std::int64_t, std::vector<Index>> members;
  for (Index i = 0; i < z.size(); ++i) members[labels[i]].push_back(i);
  for (const auto& [label, rows] : members) {
    const Vector odds = (z(rows).array() - z(rows).maxCoeff()).exp();
    z(rows) = odds / odds.sum();
  }
  return z;
}

// One column for each class.
template <class Predictors>
Matrix predict_proba(const MultinomialResult& result, const Eigen::EigenBase<Predictors>& X) {
  Matrix coef(result.coef.cols(), result.coef.rows() + 1);
  coef << Vector::Zero(coef.rows()), result.coef.transpose();
  return detail::predict_proba(View<Predictors>(X.derived()).design, coef, result.intercept, {});
}

}  // namespace fastlogit
