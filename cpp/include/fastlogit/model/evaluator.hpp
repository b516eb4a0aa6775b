// What solvers know of the data: sums over rows, unpenalised, in standard coordinates.
#pragma once

#include <optional>

#include "fastlogit/kernels/sweep.hpp"

namespace fastlogit {

// `y` holds each row's share of events, in [0, 1]. Weights and offset are optional.
struct Response {
  Column y, weights, offset;
};

// Of the negative log-likelihood.
struct Sums {
  double loss = 0;
  Vector gradient;
  Matrix hessian;
  // The Hessian is that of some of the rows, divided by this: their share of the curvature.
  double share = 1;
  double curvature = 0;  // Summed over the rows.
};

// Which Hessian a pass computes. A rough one is in float32, from the blocks of Sample{stride}, and
// leaves out rows whose log-odds are beyond `rough_saturation`.
struct Curvature {
  enum Kind { none, rough, exact } kind = none;
  Index stride = 1;
};

constexpr double rough_saturation = 16;
// Beyond this a row's curvature underflows.
constexpr double exact_saturation = 700;

// Rows that stand for all of them, once multiplied by `stride`. With a rare outcome, the blocks
// speak only for the common one, and the extra rows, weighted, for the rare one.
struct Subsample : Sample {
  int rare_outcome = -1;
  double extra_weight = 0;
};

// The fewest rows whose fit is a useful start. A sparse term has only a few of them to learn from.
inline double rows_needed(const Layout& layout) {
  return std::max(600.0, double(20 * layout.dense + 500 * layout.design.sparse_terms));
}

class Evaluator {
 public:
  explicit Evaluator(Sweep& sweep) : sweep(sweep) {}
  virtual ~Evaluator() = default;

  virtual Index size() const = 0;
  virtual Sums evaluate(const Vector& coef, Curvature curvature, const Subsample& rows) = 0;

  // The most that `step` changes the log-odds of a row of Sample{stride}, among rows that have
  // weight and are not certain to stay beyond `saturation`.
  virtual double largest_move(const Vector& coef, const Vector& step, Index stride,
                              double saturation) = 0;

  // About one row in `stride`, or nothing if so few could not pin the coefficients down.
  virtual std::optional<Subsample> subsample(Index stride) = 0;

  Sweep& sweep;

 protected:
  // Where a pass keeps its sums.
  enum : Index { loss_at, curvature_at, sampled_curvature_at, gradient_at = 8 };

  static Sums common_sums(const Vector& total, Curvature curvature, const Sample& sample) {
    Sums sums;
    sums.loss = double(sample.stride) * total[loss_at];
    sums.curvature = double(sample.stride) * total[curvature_at];
    if (curvature.stride > 1) sums.share = total[sampled_curvature_at] / total[curvature_at];
    return sums;
  }
};

}  // namespace fastlogit
