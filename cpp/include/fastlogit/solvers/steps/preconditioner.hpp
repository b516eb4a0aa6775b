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
    if (whitened_ > 1) gram_ = objective.evaluator.dense_gram(curvature.by_row());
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
  // `free` is 1. It scales each term, centres it by moving its equation's intercept, and whitens
  // the dense ones.
  void restrict_to(const Vector& free) {
    const Shape& shape = objective_.shape;
    const bool wide = shape.dense > shape.rows && !objective_.penalty.l1.size();
    means_.resize(free.size()), scale_.resize(free.size()), blocks_.clear(), common_.resize(0);
    Vector shares(free.size());  // The data's, of the diagonal.
    for (Index first = 0; first < free.size(); first += terms_) {
      const double per_sum = free[first] / diagonal[first];
      for (Index j = first; j < first + terms_; ++j) {
        means_[j] = j > first ? sums_[j] * per_sum : 0;
        const double variance = std::max(of_data_[j] - means_[j] * sums_[j], 1e-8 * of_data_[j]);
        // With more dense terms than rows, most of the Hessian's eigenvalues are the ridge's own.
        // Dividing by the whole diagonal would scatter them.
        const double counted = wide && j >= first + whitened_ ? 1e-4 * variance : variance;
        scale_[j] = free[j] / std::sqrt(counted + objective_.penalty.l2_at(j));
        shares[j] = variance * scale_[j] * scale_[j];
      }
      // The others, one a row, share the trace. The intercept's must not be left far below them.
      if (const Index rest = terms_ - whitened_; wide)
        scale_.segment(first + whitened_, rest) /=
            std::sqrt(1 + shares.segment(first + whitened_, rest).sum() / double(shape.rows));
    }
    if (whitened_ > 1) factor_blocks(free, shares);
    if (whitened_ == 1 && free[free.size() - terms_] == 0 && !objective_.penalty.has_kinks())
      find_common_parts();
  }

  // R v
  Vector from_white(Vector v) const { return centred(scaled(std::move(v))); }

  // Its two halves. The second changes only the intercepts, unless it levels.
  Vector scaled(Vector v) const {
    each_block(v, [](const Cholesky& block, auto part) { block.from_white(part); });
    shrink_common_parts(v);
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
    shrink_common_parts(g);
    each_block(g, [](const Cholesky& block, auto part) { block.to_white(part); });
    return g;
  }

  Vector diagonal;
  bool lopsided;  // If so, an outlying row may dominate it, and it will soon be out of date.

 private:
  // Without kinks the equations have the same free terms, and one factor serves them all.
  void factor_blocks(const Vector& free, const Vector& shares) {
    const Index equations = objective_.shape.equations;
    const auto dense = [&](const Vector& v) {
      return Matrix::Map(v.data(), terms_, equations).topRows(whitened_);
    };
    Matrix covariances = gram_ - dense(means_) * dense(sums_).transpose();
    covariances.row(0).setZero(), covariances.col(0).setZero();
    const Vector variances =
        covariances.diagonal().cwiseMax(1e-8 * gram_.diagonal()).cwiseMax(1e-300);
    const Index together = objective_.penalty.has_kinks() ? 1 : equations;
    for (Index first = 0; first < equations; first += together) {
      const auto pooled = [&](const Vector& v) -> Vector {
        return dense(v).middleCols(first, together).rowwise().sum();
      };
      const Vector unit = pooled(shares)
                              .cwiseQuotient(pooled(free).cwiseMax(1))
                              .cwiseQuotient(variances)
                              .cwiseSqrt();
      Matrix block = unit.asDiagonal() * covariances * unit.asDiagonal();
      block.diagonal().setOnes();
      blocks_.emplace_back(objective_.evaluator.team).factor_damped(block);
    }
  }

  template <class Use>
  void each_block(Vector& v, Use use) const {
    auto dense = Matrix::Map(v.data(), terms_, v.size() / terms_).topRows(whitened_);
    for (Index k = 0, count = Index(blocks_.size()); k < count; ++k)
      use(blocks_[k], dense.middleCols(k, dense.cols() / count));
  }

  // With no intercept to centre them, the columns' means add one direction of great curvature. This
  // finds a vector u for each equation, such that I - u u' undoes it.
  void find_common_parts() {
    common_ = sums_.cwiseProduct(scale_);
    for (Index first = 0; first < common_.size(); first += terms_) {
      auto u = common_.segment(first, terms_);
      const double squared = u.squaredNorm(), curvature = squared / of_data_[first];
      if (squared > 0) u *= std::sqrt((1 - 1 / std::sqrt(1 + curvature)) / squared);
    }
  }

  void shrink_common_parts(Vector& v) const {
    for (Index first = 0; first < common_.size(); first += terms_) {
      const auto u = common_.segment(first, terms_);
      v.segment(first, terms_) -= u.dot(v.segment(first, terms_)) * u;
    }
  }

  const Objective& objective_;
  const Index terms_, whitened_;  // The first so many terms of an equation have known correlations.
  Vector sums_, of_data_, least_, means_, scale_, common_;
  Matrix gram_;  // Of those, summed over the equations.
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
