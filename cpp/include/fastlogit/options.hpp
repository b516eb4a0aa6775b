// What C++ users give to a fit, and what they get back.
#pragma once

#include "fastlogit/solvers/task.hpp"

namespace fastlogit {

struct Options {
  bool intercept = true;
  double l2 = 0;  // Adds l2 / 2 * sum(b^2), the intercept left free.
  double tol = 1e-6;
  int max_iter = 100;
  int threads = 0;  // 0: as many as the machine has.
  bool covariance = false;
  Vector weights, offset;  // Empty, or one for each row.
  double l1 = 0;           // Adds l1 * sum(|b|), likewise.
  Vector lower, upper;     // Limits on the coefficients: empty, or one for each column.
};

template <class Coefficients>
struct BasicResult {
  // Anything but `converged` is a failure. Collinear columns give `singular`, and separated
  // classes `diverging` or `flat`.
  Stop stop = Stop::stalled;
  Coefficients coef;  // The intercept first, if there is one.
  // If a covariance was asked for, and the fit converged. A coefficient at a limit has NaN in its
  // row.
  Matrix covariance_root;
  double log_likelihood = 0;
  std::vector<double> objectives, seconds;  // One entry an iteration, the start first.
  std::vector<std::string> route;           // The kinds of step that ran, in order.
  std::vector<Index> at_bound;              // The columns whose coefficient is at a limit.
  bool intercept = true, offset = false;    // Whether it was fitted with them.

  bool converged() const { return stop == Stop::converged; }
  int iterations() const { return int(objectives.size()) - 1; }
  Matrix covariance() const { return covariance_root * covariance_root.transpose(); }
};

struct Result : BasicResult<Vector> {};

// Its coefficients begin with the levels - 1 thresholds.
struct OrdinalResult : BasicResult<Vector> {
  Index levels = 0;
};

struct ConditionalResult : BasicResult<Vector> {};

// A row of coefficients for each class but the first, against that one. The covariance takes them
// row after row.
struct MultinomialResult : BasicResult<Matrix> {};

}  // namespace fastlogit
