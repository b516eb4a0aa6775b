// What the front door does with a design: checks, a family, and the solver.
#pragma once

#include "fastlogit/passes/predict.hpp"
#include "fastlogit/units.hpp"

namespace fastlogit::detail {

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
  return solve(rows, baseline(by_class, rows.shape, options), options);
}

inline Vector class_weights(const Design& design, const Eigen::Ref<const Vector>& labels,
                            const Options& options) {
  check(design, labels.size(), options);
  require((labels.array() >= 0 && labels.array() < double(design.rows) &&
           labels.array() == labels.array().floor())
              .all(),
          "labels must be the whole numbers from 0 to classes - 1");
  Vector by_class = Vector::Zero(Index(labels.maxCoeff()) + 1);
  for (Index i = 0; i < design.rows; ++i)
    by_class[Index(labels[i])] += options.weights.size() ? options.weights[i] : 1;
  require(by_class.size() > 1 && by_class.minCoeff() > 0,
          "labels have only one class, or a class has no weight");
  return by_class;
}

inline OrdinalResult fit_ordinal(const Design& design, const Eigen::Ref<const Vector>& labels,
                                 const Options& options) {
  const Vector by_level = class_weights(design, labels, options);
  require(options.intercept,
          "the thresholds are an ordinal model's intercepts, and cannot be left out");
  Team team(thread_count(options.threads));
  const Scaling scaling = probe_scaling(design, true);
  Ordinal rows(design, scaling, team, response(labels, options), by_level.size());
  const double total = by_level.sum();
  Baseline null{Vector::Zero(rows.shape.size()),
                -by_level.dot((by_level / total).array().log().matrix()), total};
  const auto above = [&](Index k) {
    return std::log(by_level.tail(by_level.size() - k).sum() / by_level.head(k).sum());
  };
  null.coef[0] = above(1);
  for (Index k = 0; k < rows.shape.own; ++k)
    null.coef[design.terms() + k] = above(1) - above(2 + k);
  return {solve(rows, null, options), by_level.size()};
}

inline ConditionalResult fit_conditional(const Design& design, const Eigen::Ref<const Vector>& y,
                                         const std::vector<std::int64_t>& sets, Options options) {
  check(design, y.size(), options);
  require((y.array() == 0 || y.array() == 1).all(), "y must be 0 or 1");
  require(Index(sets.size()) == design.rows, "sets must have one label for each row");
  std::vector<Index> order(design.rows), starts;
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return sets[a] < sets[b]; });
  for (Index i = 0; i < design.rows; ++i) {
    if (i == 0 || sets[order[i]] != sets[order[i - 1]]) starts.push_back(i);
    require(!options.weights.size() ||
                options.weights[order[i]] == options.weights[order[starts.back()]],
            "a weight must be the same throughout its set");
  }
  starts.push_back(design.rows);
  Response known = response(y, options);
  Gathered sorted;
  const bool in_order = std::is_sorted(sets.begin(), sets.end());
  if (!in_order) {
    sorted.take(design, order.data(), design.rows);
    known = {sorted.beside(known.y), sorted.beside(known.weights), sorted.beside(known.offset)};
  }
  Team team(thread_count(options.threads));
  const Scaling scaling = probe_scaling(design, true);
  Conditional rows(in_order ? design : sorted.design, scaling, team, known,
                   {starts.data(), Index(starts.size()) - 1});
  const Vector zero = Vector::Zero(design.terms());
  const Sums null = rows.evaluate(zero, {}, {});
  require(null.curvature != 0, "no set has both outcomes");
  options.intercept = false;
  return {solve(
      rows, {zero, null.loss, options.weights.size() ? options.weights.sum() : double(design.rows)},
      options)};
}

inline MultinomialResult fit_multinomial(const Design& design,
                                         const Eigen::Ref<const Vector>& labels,
                                         const Options& options) {
  const Vector by_class = class_weights(design, labels, options);
  require(!options.offset.size() && !options.lower.size() && !options.upper.size(),
          "offset, lower and upper do not apply to several classes");
  const Index classes = by_class.size();
  Team team(thread_count(options.threads));
  const Scaling scaling = probe_scaling(design, options.intercept);
  Softmax rows(design, scaling, team, response(labels, options), classes,
               by_class.minCoeff() / by_class.sum());
  Result flat = solve(rows, baseline(by_class, rows.shape, options), options);
  return {{flat.stop,
           flat.coef.reshaped(flat.coef.size() / (classes - 1), classes - 1).transpose(),
           std::move(flat.covariance_root),
           flat.log_likelihood,
           std::move(flat.objectives),
           std::move(flat.seconds),
           std::move(flat.route),
           {},
           flat.intercept,
           false}};
}

// From a column of coefficients for each equation.
inline Matrix predict_proba(const Design& design, const Matrix& by_term, bool intercept,
                            const Vector& offset, bool probability = true) {
  require(by_term.rows() == design.terms() - !intercept, "X must have the columns of the fit");
  require(!offset.size() || offset.size() == design.rows,
          "offset must have one value for each row");
  Matrix coef = Matrix::Zero(design.terms(), by_term.cols()), out(by_term.cols(), design.rows);
  coef.bottomRows(by_term.rows()) = by_term;
  Team team(thread_count(0));
  Sweep sweep(design, Scaling::none(design.terms()), team, Passes::with_vectors);
  const bool finite = coef.cols() > 1
                          ? predict_classes(sweep, coef.reshaped(), true, out.data())
                          : predict(sweep, coef, {offset.size() ? offset.data() : nullptr},
                                    probability, out.data());
  require(finite, "X or the offset has a value that is not finite");
  return out.transpose();
}

template <class Labels>
std::vector<std::int64_t> set_labels(const Eigen::DenseBase<Labels>& sets) {
  std::vector<std::int64_t> labels(sets.size());
  for (Index i = 0; i < sets.size(); ++i) {
    const double label = double(sets(i));
    require(label == std::floor(label) && std::abs(label) < 9e18, "sets must be whole numbers");
    labels[i] = std::int64_t(sets(i));
  }
  return labels;
}

inline void require_offset(const BasicResult<Vector>& result, const Vector& offset) {
  require(offset.size() || !result.offset,
          "the model was fitted with an offset, so these rows need one");
}

}  // namespace fastlogit::detail
