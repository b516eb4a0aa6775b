// The front door for C++ users: logistic regression on Eigen types.
#pragma once

#include <stdexcept>

#include "fastlogit/model/binomial.hpp"
#include "fastlogit/solvers/minimize.hpp"

namespace fastlogit {

struct Options {
  bool intercept = true;
  double l2 = 0;  // Adds l2 / 2 * sum(b^2), the intercept left free.
  double tol = 1e-6;
  int max_iter = 100;
  int threads = 0;  // 0: as many as the machine has.
  bool covariance = false;
  Vector weights, offset;  // Empty, or one for each row.
};

struct Result {
  // Anything but `converged` is a failure. Collinear columns give `singular`, and separated
  // classes `diverging` or `flat`.
  Stop stop = Stop::stalled;
  Vector coef;        // The intercept first, if there is one.
  Matrix covariance;  // If it was asked for, and the fit converged.
  double log_likelihood = 0;
  int iterations = 0;

  bool converged() const { return stop == Stop::converged; }
};

namespace detail {

inline void require(bool good, const char* fault) {
  if (!good) throw std::invalid_argument(fault);
}

inline Column optional_column(const Vector& values) {
  return {values.size() ? values.data() : nullptr};
}

// The best constant probability. With an offset it is only a start, and bounds nothing.
inline Baseline baseline(const Eigen::Ref<const Vector>& y, const Options& options, Index terms) {
  const Vector& w = options.weights;
  const double total = w.size() ? w.sum() : double(y.size()),
               events = w.size() ? w.dot(y) : y.sum();
  require(events > 0 && events < total, "y has only one class");
  const double p = options.intercept ? events / total : 0.5;
  const double loss = -events * std::log(p) - (total - events) * std::log1p(-p);
  return {Vector::Unit(terms, 0) * std::log(p / (1 - p)),
          options.offset.size() ? simd::infinity : loss, total};
}

inline Result fit(const Design& design, const Eigen::Ref<const Vector>& y, const Options& options) {
  const Vector &weights = options.weights, &offset = options.offset;
  require(design.rows > 0 && y.size() == design.rows, "X and y must have the same rows, and some");
  require((y.array() >= 0 && y.array() <= 1).all(), "y must lie in [0, 1]");
  require(!weights.size() ||
              (weights.size() == y.size() && weights.allFinite() && weights.minCoeff() >= 0),
          "weights must be finite and not negative, one for each row");
  require(!offset.size() || (offset.size() == y.size() && offset.allFinite()),
          "offset must be finite, one for each row");
  require(options.l2 >= 0 && options.tol > 0, "l2 must not be negative, and tol must be positive");

  const Scaling scaling = probe_scaling(design, options.intercept);
  const Baseline null = baseline(y, options, design.terms());
  NewtonOptions settings;
  settings.tol = options.tol, settings.max_iter = options.max_iter;
  settings.want_hessian = options.covariance, settings.pivot_floor = 1e-12;
  settings.l2 = options.l2 * scaling.scale.array().square().inverse();
  settings.l2[0] = 0;
  if (!options.intercept) settings.held = {0};

  Team team(options.threads > 0 ? options.threads : int(std::thread::hardware_concurrency()));
  Sweep sweep(design, scaling, team);
  Binomial model(sweep, {{y.data()}, optional_column(weights), optional_column(offset)}, y.mean());
  Summary summary = minimize(model, null, settings);
  int iterations = int(summary.objectives.size()) - 1;
  if (summary.stop == Stop::diverging) {  // It may be only an outlier's tail, which ends.
    settings.start = summary.coef, settings.suspect_below = 0;
    settings.max_iter = std::min(settings.max_iter - iterations, 30);
    if (Summary further = minimize(model, null, settings); further.stop == Stop::converged)
      iterations += int(further.objectives.size()) - 1, summary = std::move(further);
  }
  require(summary.stop != Stop::not_finite, "X has a value that is not finite, or overflows");

  const Index terms = design.terms() - !options.intercept;
  Matrix to_user = scaling.scale.cwiseInverse().asDiagonal();
  to_user.row(0) -= scaling.centre.cwiseQuotient(scaling.scale);
  const auto kept = to_user.bottomRows(terms);
  Result result{summary.stop, kept * summary.coef, {}, -summary.loss, iterations};
  if (summary.hessian.size())
    result.covariance = kept * summary.hessian.llt().solve(kept.transpose());
  return result;
}

}  // namespace detail

// X is any double or float matrix, read in place when its memory allows. `y` holds 0 and 1, or
// proportions. Bad input throws std::invalid_argument.
template <class Predictors, class Outcomes>
Result fit(const Eigen::MatrixBase<Predictors>& X, const Eigen::DenseBase<Outcomes>& y,
           const Options& options = {}) {
  constexpr bool single = std::is_same_v<typename Predictors::Scalar, float>;
  constexpr bool by_rows = Predictors::IsRowMajor;
  using Scalar = std::conditional_t<single, float, double>;
  using Stored = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic,
                               by_rows ? Eigen::RowMajor : Eigen::ColMajor>;
  const Eigen::Ref<const Stored> view = X.template cast<Scalar>();
  const Type type = single ? Type::f32 : Type::f64;
  Design design;
  design.rows = view.rows();
  if (by_rows) design.matrix = {view.data(), type, view.cols(), view.outerStride()};
  for (Index j = 0; !by_rows && j < view.cols(); ++j)
    design.columns.push_back({view.col(j).data(), type, 1});
  return detail::fit(design, y.derived().template cast<double>().matrix(), options);
}

}  // namespace fastlogit
