// The front door for C++ users: logistic regression on Eigen types.
#pragma once

#include <stdexcept>

#include "fastlogit/data/rearranged.hpp"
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
  Vector coef;             // The intercept first, if there is one.
  Matrix covariance_root;  // If a covariance was asked for, and the fit converged.
  double log_likelihood = 0;
  std::vector<double> objectives, seconds;  // One entry an iteration, the start first.

  bool converged() const { return stop == Stop::converged; }
  int iterations() const { return int(objectives.size()) - 1; }
  Matrix covariance() const { return covariance_root * covariance_root.transpose(); }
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

// One run of Newton's method on checked input. `settings` says when to give up.
inline Result solve(const Design& design, const Eigen::Ref<const Vector>& y, const Options& options,
                    NewtonOptions settings, Team& team) {
  const Scaling scaling = probe_scaling(design, options.intercept);
  const Baseline null = baseline(y, options, design.terms());
  settings.tol = options.tol, settings.want_hessian = options.covariance;
  if (options.l2 > 0) {
    settings.l2 = options.l2 * scaling.scale.array().square().inverse();
    settings.l2[0] = 0;
  }
  if (!options.intercept) settings.held = {0};
  const Rearranged read(design);
  Sweep sweep(read.design, scaling, team);
  Binomial model(sweep,
                 {{y.data()}, optional_column(options.weights), optional_column(options.offset)},
                 y.mean());
  Summary summary = minimize(model, null, settings);

  const auto to_user = [&](Matrix standard) -> Matrix {
    standard.array().colwise() /= scaling.scale.array();
    standard.row(0) -= scaling.centre.transpose().lazyProduct(standard).eval();
    return standard.bottomRows(design.terms() - !options.intercept);
  };
  Result result{summary.stop,  to_user(summary.coef),         {},
                -summary.loss, std::move(summary.objectives), std::move(summary.seconds)};
  if (const Index size = summary.hessian.rows())
    result.covariance_root =
        to_user(summary.hessian.llt().matrixU().solve(Matrix::Identity(size, size)));
  return result;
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

  Team team(options.threads > 0 ? options.threads : int(std::thread::hardware_concurrency()));
  NewtonOptions settings;
  settings.max_iter = options.max_iter, settings.pivot_floor = 1e-12;
  const Result result = solve(design, y, options, settings, team);
  require(result.stop != Stop::not_finite, "X has a value that is not finite, or overflows");
  if (result.stop != Stop::diverging) return result;
  // It may be only an outlier's tail, which ends.
  settings.max_iter = std::min(options.max_iter, result.iterations() + 30),
  settings.suspect_below = 0;
  const Result further = solve(design, y, options, settings, team);
  return further.converged() ? further : result;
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
