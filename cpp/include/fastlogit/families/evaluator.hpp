// A family's likelihood on some rows: all that solvers know of the data. Its sums are unpenalised,
// and in standard coordinates.
#pragma once

#include <optional>

#include "fastlogit/passes/moments.hpp"

namespace fastlogit {

// Weights and offset are optional.
struct Response {
  Column y, weights, offset;
};

// What the cost of a fit depends on. An equation is one linear predictor, with a coefficient for
// each term; the coefficients come one equation after another. A family with one equation may have
// coefficients of its own, which come last and count among the terms.
struct Shape {
  Index rows, terms, dense, equations, own;
  bool absorbs;                    // Whether those are absorbed effects.
  double sparse_entries;           // In a row.
  double product_cost, gram_cost;  // Of a row in one equation, in nanoseconds.

  Index size() const { return equations * terms; }
  double entries() const { return double(rows) * (double(dense) + sparse_entries); }
};

// Which Hessian a pass measures. A rough one is in float32, from the blocks of Sample{stride}, and
// leaves out rows whose log-odds are beyond `rough_saturation`.
struct Measure {
  enum Kind { none, rough, exact } kind = none;
  Index stride = 1;
  bool single = false;  // Whether the loss and the gradient may come from float32 products.
};

constexpr double rough_saturation = 16;
// Beyond this a row's curvature underflows.
constexpr double exact_saturation = 700;

// Of the negative log-likelihood.
struct Sums {
  double loss = 0;
  Vector gradient;
  Matrix hessian;
  // The Hessian is that of some of the rows, divided by this: their share of the curvature.
  double share = 1;
  double curvature = 0;  // Summed over the rows.
  bool single = false;   // Whether they come from float32 products, and so can prove nothing.
};

// Rows that stand for all of them, once multiplied by `stride`. With a rare outcome, the blocks
// speak only for the common one, and the extra rows, weighted, for the rare one.
struct Subsample : Sample {
  int rare_outcome = -1;
  double extra_weight = 0;
};

// The Hessian at one point, without forming it.
class Curvature {
 public:
  virtual ~Curvature() = default;

  virtual Vector times(const Vector& v) = 0;
  // Each equation's row for its intercept, and below that the diagonal.
  virtual Matrix moments() = 0;
  // Each row's weight in the Hessian, summed over the equations.
  virtual Vector by_row() = 0;
};

// It borrows its design, scaling, team and response.
class Evaluator {
 public:
  Evaluator(const Design& design, const Scaling& scaling, Team& team, const Response& response,
            Index equations, Index own = 0, bool absorbs = false)
      : design(design),
        scaling(scaling),
        team(team),
        response(response),
        sweep(design, scaling, team),
        shape{design.rows,
              design.terms() + own,
              design.dense_terms(),
              equations,
              own,
              absorbs,
              design.entries_per_row(),
              sweep.layout.product_cost(),
              sweep.layout.gram_cost()} {}

  virtual ~Evaluator() = default;

  virtual Sums evaluate(const Vector& coef, Measure measure, const Subsample& rows) = 0;
  virtual std::unique_ptr<Curvature> curvature(const Vector& coef) = 0;

  // The most that `step` changes the log-odds of a row of Sample{stride}, among rows that have
  // weight and are not certain to stay beyond `saturation`.
  virtual double largest_move(const Vector& coef, const Vector& step, Index stride,
                              double saturation) = 0;

  virtual bool has_thresholds() const { return false; }

  // At least the largest move of a step of length 1 on a row of length 1.
  virtual double unit_move() const { return 1; }

  // How far to go along Newton's step from the null model, given that step's decrement.
  virtual double first_length(double) const { return 1; }

  // About one row in `stride`, or nothing if so few could not pin the coefficients down.
  virtual std::optional<Subsample> subsample(Index stride) = 0;

  // The same family and response, with other terms.
  virtual std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const = 0;

  // For passes that form no matrix, which prefer other blocks if the rows are long.
  Sweep& light_sweep() {
    if (design.dense_terms() - 1 <= long_row) return sweep;
    return light_ ? *light_ : light_.emplace(design, scaling, team, Passes::with_vectors);
  }

  // Of the dense terms alone.
  Matrix dense_gram(const Vector& weights) const {
    Design dense;
    dense.rows = design.rows, dense.matrix = design.matrix, dense.columns = design.columns;
    Sweep part(dense, {scaling.centre.head(shape.dense), scaling.scale.head(shape.dense)}, team);
    return gram(part, {weights.data()});
  }

  const Design& design;
  const Scaling& scaling;
  Team& team;
  const Response response;
  Sweep sweep;
  const Shape shape;

 protected:
  // Where a pass keeps its sums.
  enum : Index { loss_at, curvature_at, sampled_curvature_at, gradient_at = 8 };

  // A sample is a choice of blocks, so it must always come from the same sweep.
  Sweep& sweep_for(Measure measure, const Sample& sample) {
    return measure.kind || sample.stride > 1 ? sweep : light_sweep();
  }

  static Sums common_sums(const Vector& total, Measure measure, const Sample& sample) {
    Sums sums;
    sums.loss = double(sample.stride) * total[loss_at];
    sums.curvature = double(sample.stride) * total[curvature_at];
    if (measure.stride > 1) sums.share = total[sampled_curvature_at] / total[curvature_at];
    return sums;
  }

  // The fewest rows whose fit is a useful start. A sparse term has only a few of them to learn
  // from.
  double rows_needed() const {
    return std::max(600.0, double(20 * shape.dense + 500 * design.sparse_terms));
  }

 private:
  std::optional<Sweep> light_;
};

}  // namespace fastlogit
