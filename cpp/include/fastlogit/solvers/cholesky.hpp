// Solves H x = g. H is scaled to a unit diagonal, so that pivots measure collinearity alone.
#pragma once

#include <Eigen/Cholesky>

#include "fastlogit/team.hpp"

namespace fastlogit {

class Cholesky {
 public:
  explicit Cholesky(Team& team) : team_(team) {}

  // Whether every squared pivot is above `floor`. `damping` is added to the unit diagonal.
  bool factor(const Matrix& hessian, double floor, double damping = 0) {
    const auto diagonal = hessian.diagonal().array();
    scale_ = (diagonal > 1e-200).select(diagonal.sqrt().inverse(), 1);
    lower_ = scale_.asDiagonal() * hessian * scale_.asDiagonal();
    lower_.diagonal().array() += damping;
    for (Index first = 0; first < lower_.rows(); first += panel)
      if (!eliminate(first, floor)) return false;
    return true;
  }

  // Factors whatever the Hessian, with the least damping that allows it.
  bool factor_damped(const Matrix& hessian) {
    for (double damping = 1e-12; damping < 1; damping *= 1e3)
      if (factor(hessian, damping / 2, damping)) return true;
    return false;
  }

  double least_pivot() const { return lower_.diagonal().array().square().minCoeff(); }

  Vector solve(Vector g) const {
    to_white<Vector&>(g), from_white<Vector&>(g);
    return g;
  }

  // Into the coordinates in which the Hessian is the identity, for gradients in columns. In place.
  template <class Columns>
  void to_white(Columns x) const {
    x.array().colwise() *= scale_.array();
    solve_in_place(lower_.triangularView<Eigen::Lower>(), x);
  }

  // And back, for steps.
  template <class Columns>
  void from_white(Columns x) const {
    solve_in_place(lower_.transpose().triangularView<Eigen::Upper>(), x);
    x.array().colwise() *= scale_.array();
  }

  // L, with L L' = H.
  Matrix root() const {
    return scale_.cwiseInverse().asDiagonal() * Matrix(lower_.triangularView<Eigen::Lower>());
  }

 private:
  // Working by panels lets a large factorisation use the team, and be interrupted.
  static constexpr Index panel = 96;

  // Eigen's solver for matrices would first copy the factor, which one column does not repay.
  template <class Triangle>
  static void solve_in_place(const Triangle& triangle, Eigen::Ref<Matrix> x) {
    x.cols() == 1 ? triangle.solveInPlace(x.col(0)) : triangle.solveInPlace(x);
  }

  bool eliminate(Index first, double floor) {
    const Index n = lower_.rows(), width = std::min(panel, n - first), rest = first + width;
    Eigen::Ref<Matrix> pivots = lower_.block(first, first, width, width);
    if (Eigen::LLT<Eigen::Ref<Matrix>>(pivots).info() != Eigen::Success) return false;
    if (!(pivots.diagonal().array().square() > floor).all()) return false;
    if (rest == n) return true;
    const auto each_panel = [&](auto update) {
      const double cost = 0.03 * double((n - rest) * (n - rest) * width);
      team_.run((n - rest + panel - 1) / panel, cost, [&](Index k, int) {
        update(rest + k * panel, std::min(panel, n - rest - k * panel));
      });
    };
    each_panel([&](Index at, Index size) {
      pivots.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(
          lower_.block(at, first, size, width));
    });
    each_panel([&](Index at, Index size) {
      const auto below = lower_.block(at, first, n - at, width);
      lower_.block(at, at, n - at, size).noalias() -= below * below.topRows(size).transpose();
    });
    return true;
  }

  Team& team_;
  Matrix lower_;
  Vector scale_;
};

}  // namespace fastlogit
