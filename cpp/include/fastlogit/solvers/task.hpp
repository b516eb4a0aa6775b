// What a minimisation is asked, and what it answers. Coefficients are in standard coordinates.
#pragma once

#include <string>

#include "fastlogit/solvers/penalty.hpp"
#include "fastlogit/team.hpp"

namespace fastlogit {

// The intercept-only model: where a fit begins, and what any other start must beat.
struct Baseline {
  Vector coef;
  double loss = 0, total_weight = 0;
};

struct Settings {
  double tol = 1e-6;  // On the decrement sqrt(g' H^-1 g / total weight).
  int max_iter = 100;
  Vector start;  // Empty: find one.
  Penalty penalty;
  bool want_hessian = false;
  bool trace = false;
  // Stop as `singular` at a squared pivot below this. With 0, damp the step instead.
  double pivot_floor = 1e-6;
  // Stop as `diverging` when the decrement is below this and yet a step still moves a row far.
  double suspect_below = 1e-4;
  std::function<void(int, double)> watch;  // Is told each iteration's number and objective.
};

enum class Stop {
  stalled,     // No step lowers the loss.
  converged,   //
  iterations,  // Ran out of them.
  not_finite,  // The data hold a NaN or an infinity, or overflow.
  singular,    // Columns may be collinear.
  diverging,   // Classes may be separated.
  flat,        // The gradient vanishes, and so does the curvature in some direction.
  outlying,    // The curvature of a few far rows drowns that of the others in rounding error.
};

struct Solution {
  Stop stop = Stop::stalled;
  Vector coef, step;  // The last step, for studying a divergence.
  double loss = 0;    // Without the penalty.
  Matrix hessian;     // Exact, penalty included, when it was wanted and the fit converged.
  // One entry an iteration, the start first.
  std::vector<double> objectives, seconds;
  std::vector<Vector> path;
  std::vector<std::string> route;  // The kinds of step that ran, in order.
};

// The record of one minimisation.
class Run {
 public:
  explicit Run(const Settings& settings) : settings_(settings) {}

  int iterations() const { return int(solution.objectives.size()) - 1; }
  bool exhausted() const { return iterations() >= settings_.max_iter; }

  void record(const Vector& coef, double objective) {
    solution.objectives.push_back(objective);
    const std::chrono::duration<double> elapsed = Clock::now() - began_;
    solution.seconds.push_back(iterations() > 0 ? elapsed.count() : 0);
    if (settings_.trace) solution.path.push_back(coef);
    if (settings_.watch) settings_.watch(iterations(), objective);
  }

  void amend(const Vector& coef, double objective) {
    solution.objectives.back() = objective;
    if (settings_.trace) solution.path.back() = coef;
  }

  void took(const char* step) {
    if (solution.route.empty() || solution.route.back() != step) solution.route.emplace_back(step);
  }

  Solution solution;

 private:
  const Settings& settings_;
  Clock::time_point began_ = Clock::now();
};

}  // namespace fastlogit
