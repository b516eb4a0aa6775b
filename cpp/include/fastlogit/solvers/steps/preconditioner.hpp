// A cheap stand-in for a Hessian that is too large to form: its diagonal and its intercepts' rows.
// With `whiten`, also the correlations of the dense terms, which tend to be the nearly collinear
// ones.
#pragma once

#include "fastlogit/solvers/steps/exact.hpp"

namespace fastlogit {

class Preconditioner {
 public:
  Preconditioner(const Objective& objective, Curvature& curvature, bool whiten)
      : objective_(objective),
        terms_(objective.shape.terms),
        whitened_(whiten ? objective.shape.dense : 1) {
    const Matrix moments = curvature.moments();
    sums_ = moments.row(0), of_data_ = moments.row(1).cwiseMax(1e-300);
    lopsided = is_lopsided(of_data_);
    diagonal = of_data_;
    if (objective.penalty.l2.size()) diagonal += objective.penalty.l2;
    // Iterative steps are slow to notice terms that are nearly collinear, which leaves them only
    // the penalty's curvature. And what exceeds the intercept's may come from an outlying row, and
    // vanish as that row is fitted.
    least_.resize(diagonal.size());
    for (Index first = 0; first < least_.size(); first += terms_) {
      const auto own = of_data_.segment(first, terms_).array();
      least_.segment(first, terms_) = (1e-8 * own).min(own[0]).max(1e-16 * own);
    }
    if (objective.penalty.l2.size()) least_ = least_.cwiseMax(objective.penalty.l2);
    if (whitened_ == 1) return;
    correlations_ = objective.evaluator.dense_gram(curvature.by_row());
    const Vector inverse = correlations_.diagonal().cwiseMax(1e-300).cwiseSqrt().cwiseInverse();
    correlations_ = inverse.asDiagonal() * correlations_ * inverse.asDiagonal();
  }

  // The decrement, if the Hessian were its diagonal.
  double decrement(const Vector& gradient) const {
    return objective_.decrement((gradient.array().square() / diagonal.array()).sum());
  }

  // The decrement, if every term had only the curvature that it is sure of. Steps that use the true
  // Hessian may count on that of the whitened terms.
  double bound(const Vector& gradient, bool true_hessian) const {
    Vector least = least_;
    for (Index first = 0; first < least.size(); first += terms_)
      for (Index j = first; j < first + (true_hessian ? whitened_ : 1); ++j)
        least[j] = std::max(least[j], std::min(of_data_[j], of_data_[first]));
    return objective_.decrement((gradient.array().square() / least.array()).sum());
  }

  // Prepares a matrix R that makes R' H R about the identity, for the coefficients whose entry in
  // `free` is 1. It scales each term, whitens the dense ones, and centres the others by moving the
  // intercept.
  void restrict_to(const Vector& free) {
    const Shape& shape = objective_.shape;
    // With more dense terms than rows, most of the Hessian's eigenvalues are the ridge's own.
    // Dividing by the whole diagonal would scatter them.
    const double share = shape.dense > shape.rows && !objective_.penalty.l1.size() ? 1e-4 : 1;
    means_.resize(free.size()), scale_.resize(free.size()), blocks_.clear();
    for (Index first = 0; first < free.size(); first += terms_) {
      const double per_sum = free[first] / diagonal[first];
      for (Index j = first; j < first + terms_; ++j) {
        const bool centred = j >= first + whitened_;
        means_[j] = centred ? sums_[j] * per_sum : 0;
        const double variance = std::max(of_data_[j] - means_[j] * sums_[j], 1e-8 * of_data_[j]);
        scale_[j] =
            free[j] / std::sqrt(variance * (centred ? share : 1) + objective_.penalty.l2_at(j));
      }
      if (whitened_ == 1) continue;
      const Vector unit = of_data_.segment(first, whitened_)
                              .cwiseSqrt()
                              .cwiseProduct(scale_.segment(first, whitened_));
      Matrix block = unit.asDiagonal() * correlations_ * unit.asDiagonal();
      block.diagonal().setOnes();
      blocks_.emplace_back(objective_.evaluator.team).factor_damped(block);
    }
  }

  // R v
  Vector from_white(Vector v) const { return centred(scaled(std::move(v))); }

  // Its two halves. The second changes only the intercepts, unless it levels.
  Vector scaled(Vector v) const {
    for (std::size_t k = 0; k < blocks_.size(); ++k)
      v.segment(k * terms_, whitened_) = blocks_[k].from_white(v.segment(k * terms_, whitened_));
    v.array() *= scale_.array();
    return v;
  }

  Vector centred(Vector v) const {
    for (Index first = 0; first < v.size(); first += terms_)
      v[first] -= means_.segment(first, terms_).dot(v.segment(first, terms_));
    objective_.penalty.level(v);
    return v;
  }

  // R' g
  Vector to_white(Vector g) const {
    objective_.penalty.level(g);
    for (Index first = 0; first < g.size(); first += terms_)
      g.segment(first, terms_) =
          (g.segment(first, terms_) - double(g[first]) * means_.segment(first, terms_))
              .cwiseProduct(scale_.segment(first, terms_));
    for (std::size_t k = 0; k < blocks_.size(); ++k)
      g.segment(k * terms_, whitened_) = blocks_[k].to_white(g.segment(k * terms_, whitened_));
    return g;
  }

  Vector diagonal;
  bool lopsided;  // If so, an outlying row may dominate it, and it will soon be out of date.

 private:
  const Objective& objective_;
  const Index terms_, whitened_;  // The first so many terms of an equation have known correlations.
  Vector sums_, of_data_, least_, means_, scale_;
  Matrix correlations_;
  std::vector<Cholesky> blocks_;
};

// 1 for each coefficient that is not held, and 0 for the others.
inline Vector movable(const Objective& objective) {
  Vector free = Vector::Ones(objective.shape.size());
  for (const Index j : objective.penalty.held) free[j] = 0;
  return free;
}

// The same, with 0 also for those at rest on a kink. `pull` is the subgradient.
inline Vector moving(const Objective& objective, const Vector& coef, const Vector& pull) {
  Vector free = movable(objective);
  for (Index j = 0; j < free.size(); ++j)
    if (pull[j] == 0 && objective.penalty.at_kink(j, coef[j])) free[j] = 0;
  return free;
}

// Shortens each entry of the step that would leave its smooth piece, and tells `stopped` of it with
// the share that is left.
template <class Stopped>
void stop_at_kinks(const Penalty& penalty, const Vector& coef, const Vector& pull, Vector& step,
                   Stopped stopped) {
  for (Index j = 0; penalty.has_kinks() && j < step.size(); ++j) {
    if (step[j] == 0) continue;
    const Piece piece = penalty.piece(j, coef[j], -pull[j]);
    const double inside = std::clamp(step[j], piece.low - coef[j], piece.high - coef[j]);
    if (inside != step[j]) stopped(j, inside / step[j]), step[j] = inside;
  }
}

}  // namespace fastlogit
