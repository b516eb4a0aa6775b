// Hessian products as differences of the gradient, for a family that has no quicker way. They are
// good to about six digits, which only steers a step.
#pragma once

#include "fastlogit/families/evaluator.hpp"

namespace fastlogit {

class DifferencedCurvature : public Curvature {
 public:
  // `weights` are the rows' in the terms' part of the Hessian, and `own` is the rest of its
  // diagonal.
  DifferencedCurvature(Evaluator& family, Vector coef, Vector weights, const Vector& own)
      : family_(family),
        coef_(std::move(coef)),
        weights_(std::move(weights)),
        moments_(Matrix::Zero(2, coef_.size())) {
    moments_.leftCols(family.design.terms()) = fastlogit::moments(family.sweep, {weights_.data()});
    moments_.row(1).tail(own.size()) = own;
  }

  Vector times(const Vector& v) override {
    const double move = std::sqrt(moments_.row(1).dot(v.cwiseAbs2()) / moments_(1, 0));
    if (!(move > 0)) return 0 * v;
    if (!gradient_.size()) gradient_ = family_.evaluate(coef_, {}, {}).gradient;
    const double length = 1e-6 / move;
    return (family_.evaluate(coef_ + length * v, {}, {}).gradient - gradient_) / length;
  }

  Matrix moments() override { return moments_; }
  Vector by_row() override { return weights_; }

  // For a family in which a shift of every row changes nothing.
  void forget_means() { moments_.row(0).tail(coef_.size() - 1).setZero(); }

 private:
  Evaluator& family_;
  const Vector coef_, weights_;
  Matrix moments_;
  Vector gradient_;
};

}  // namespace fastlogit
