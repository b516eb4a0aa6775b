// What Newton's method is asked, what it answers, and the penalised objective between the two.
// Coefficients and penalties are in standard coordinates.
#pragma once

#include <limits>

#include "fastlogit/model/evaluator.hpp"

namespace fastlogit {

// The intercept-only model, where a fit begins.
struct Baseline {
  Vector coef;
  double loss = 0, total_weight = 0;
};

struct NewtonOptions {
  double tol = 1e-6;  // On the decrement sqrt(g' H^-1 g / total weight).
  int max_iter = 100;
  Vector start;   // Empty: find one from a sample of the rows.
  Vector l1, l2;  // One strength a coefficient, or empty. Only proximal Newton takes `l1`.
  // With several classes, a shift common to them all changes no probability. This puts a ridge on
  // each term's sum over the classes, which is zero at the optimum, to keep the Hessian regular.
  Vector gauge;
  std::vector<Index> held;  // Coefficients that stay where they start.
  bool close = false;       // Whether the start is believed to be the optimum.
  bool want_hessian = false;
  bool trace = false;
  // Stop as `singular` at a squared pivot below this. With 0, damp the step instead.
  double pivot_floor = 1e-6;
  // Stop as `diverging` when the decrement is below this and yet a step still moves a row far.
  double suspect_below = 1e-4;
};

enum class Stop {
  stalled,     // No step lowers the loss.
  converged,   //
  iterations,  // Ran out of them.
  not_finite,  // The data hold a NaN or an infinity, or overflow.
  singular,    // Columns may be collinear.
  diverging,   // Classes may be separated.
  flat,        // The gradient vanishes, and so does the curvature in some direction.
};

struct Summary {
  Stop stop = Stop::stalled;
  Vector coef, step;  // The last Newton step, for studying a divergence.
  double loss = 0;    // Without the penalty.
  Matrix hessian;     // Exact, penalty included, when it was wanted and the fit converged.
  // One entry an iteration, the start first.
  std::vector<double> objectives, seconds;
  std::vector<Vector> path;
};

struct Point : Sums {
  Vector coef;
  Curvature::Kind kind = Curvature::none;

  bool finite() const { return std::isfinite(loss) && gradient.allFinite(); }
  // Two losses closer than this cannot be told apart.
  double noise() const { return 1e-13 * std::abs(loss); }
};

class Objective {
 public:
  Objective(Evaluator& evaluator, const NewtonOptions& options, double total_weight)
      : evaluator(evaluator), options(options), total_weight(total_weight) {}

  double penalty(const Vector& coef) const {
    return options.l2.size() ? 0.5 * coef.dot(pull(coef)) : 0;
  }

  // The penalty's gradient.
  Vector pull(const Vector& coef) const {
    Vector pull = options.l2.cwiseProduct(coef);
    if (const Index terms = options.gauge.size()) {
      const Vector sums = coef.reshaped(terms, coef.size() / terms).rowwise().sum();
      pull += options.gauge.cwiseProduct(sums).replicate(coef.size() / terms, 1);
    }
    return pull;
  }

  Point at(const Vector& coef, Curvature curvature = {}) const {
    Point point = penalised(evaluator.evaluate(coef, curvature, rows), coef);
    point.kind = curvature.kind;
    return point;
  }

  // Adds the smooth penalties, and takes out the held coefficients.
  Point penalised(Sums sums, const Vector& coef) const {
    Point point{std::move(sums), coef};
    if (options.l2.size()) {
      point.loss += penalty(point.coef);
      point.gradient += pull(point.coef);
      if (point.hessian.size()) {
        point.hessian.diagonal() += options.l2;
        add_gauge(point.hessian);
      }
    }
    for (const Index j : options.held) {
      point.gradient[j] *= 0;  // A NaN in a held column still shows.
      if (!point.hessian.size()) continue;
      point.hessian.row(j).setZero();
      point.hessian.col(j).setZero();
      point.hessian(j, j) = total_weight;
    }
    return point;
  }

  double decrement(const Point& point, const Vector& step) const {
    return std::sqrt(std::max(-point.gradient.dot(step) / total_weight, 0.0));
  }

  Team& team() const { return evaluator.sweep.team; }

  Evaluator& evaluator;
  const NewtonOptions& options;
  const double total_weight;
  Subsample rows;

 private:
  // Steps keep each term's sum at zero, so its curvature may be overstated. It has to be, not to be
  // lost beside that of outlying rows.
  void add_gauge(Matrix& hessian) const {
    const Index terms = options.gauge.size();
    for (Index j = 0; j < terms; ++j) {
      if (options.gauge[j] == 0) continue;
      const auto slots = Eigen::seqN(j, hessian.rows() / terms, terms);
      const double least = hessian.diagonal()(slots).minCoeff();
      hessian(slots, slots).array() += std::max(options.gauge[j], 1e-3 * least);
    }
  }
};

// The record of one minimisation.
class Run {
 public:
  // `watcher` is told each iteration's number and objective.
  Run(const Objective& objective, std::function<void(int, double)> watcher)
      : objective_(objective), watcher_(std::move(watcher)) {}

  int iterations() const { return int(summary_.objectives.size()) - 1; }
  bool exhausted() const { return iterations() >= objective_.options.max_iter; }

  void record(const Vector& coef, double value) {
    summary_.objectives.push_back(value);
    const std::chrono::duration<double> elapsed = Clock::now() - began_;
    summary_.seconds.push_back(iterations() > 0 ? elapsed.count() : 0);
    if (objective_.options.trace) summary_.path.push_back(coef);
    if (watcher_) watcher_(iterations(), value);
  }

  Summary stop(Stop reason, Point& point, Vector step = {}) {
    summary_.stop = reason;
    summary_.loss = point.loss - objective_.penalty(point.coef);
    if (const Vector& l1 = objective_.options.l1; l1.size())
      summary_.loss -= l1.dot(point.coef.cwiseAbs());
    summary_.coef = std::move(point.coef);
    summary_.step = std::move(step);
    return std::move(summary_);
  }

  // The step that passed the last test costs no pass, and the quadratic model gives its loss.
  Summary converge(Point& point, const Vector& step) {
    point.coef += step;
    point.loss += 0.5 * point.gradient.dot(step);
    return end_at(point, step);
  }

  // Success, at a point that amends the last record.
  Summary end_at(Point& point, const Vector& step) {
    summary_.objectives.back() = point.loss;
    if (objective_.options.trace) summary_.path.back() = point.coef;
    if (objective_.options.want_hessian) summary_.hessian = std::move(point.hessian);
    return stop(Stop::converged, point, step);
  }

 private:
  const Objective& objective_;
  std::function<void(int, double)> watcher_;
  Clock::time_point began_ = Clock::now();
  Summary summary_;
};

}  // namespace fastlogit
