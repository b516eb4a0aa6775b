// What is added to the loss, and where the coefficients may lie, in standard coordinates.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

// A stretch of one coefficient's values on which the penalty is smooth.
struct Piece {
  double low, high;
  double slope;  // Of the l1 penalty.
};

// sum(l1 |b|) + sum(l2 b^2) / 2, with lower <= b <= upper. A kink is a value at which that has no
// slope: a limit, or zero under an l1 penalty.
struct Penalty {
  Vector l1, l2, lower, upper;  // Each has one entry a coefficient, or none. Limits come together.
  std::vector<Index> held;      // Coefficients that stay where they start.
  // If shifting a term alike in every equation changes no row, the number of terms. Where no l1
  // penalty decides that shift, a term's coefficients sum to zero at the optimum, and are kept so.
  Index shared = 0;

  bool has_kinks() const { return l1.size() || lower.size(); }
  // Whether the optimum is finite, whatever the data.
  bool shrinks() const { return l1.size() || l2.size(); }

  double l1_at(Index j) const { return l1.size() ? l1[j] : 0; }
  double l2_at(Index j) const { return l2.size() ? l2[j] : 0; }
  double low(Index j) const { return lower.size() ? lower[j] : -simd::infinity; }
  double high(Index j) const { return upper.size() ? upper[j] : simd::infinity; }

  double ridge(const Vector& coef) const {
    return l2.size() ? coef.dot(l2.cwiseProduct(coef)) / 2 : 0;
  }
  double lasso(const Vector& coef) const { return l1.size() ? l1.dot(coef.cwiseAbs()) : 0; }

  bool at_kink(Index j, double b) const {
    return (b == 0 && l1_at(j) > 0) || b == low(j) || b == high(j);
  }

  // The piece that holds `b`. From zero, it is the one on the side of `towards`.
  Piece piece(Index j, double b, double towards) const {
    if (l1_at(j) == 0) return {low(j), high(j), 0};
    if ((b == 0 ? towards : b) > 0) return {std::max(low(j), 0.0), high(j), l1[j]};
    return {low(j), std::min(high(j), 0.0), -l1[j]};
  }

  // The smallest subgradient of the objective, from the gradient of its smooth part. It is zero
  // exactly at the optimum.
  Vector subgradient(const Vector& coef, Vector gradient) const {
    for (Index j = 0; has_kinks() && j < coef.size(); ++j) {
      const double b = coef[j], g = gradient[j], l = l1_at(j);
      const double up = b == high(j) ? 0 : g + (b < 0 ? -l : l);
      const double down = b == low(j) ? 0 : g + (b > 0 ? l : -l);
      gradient[j] = up < 0 ? up : down > 0 ? down : 0;
    }
    return gradient;
  }

  // The proximal map: the b that minimises curvature b^2 / 2 - pull b + l1 |b| within its limits.
  double proximal(Index j, double pull, double curvature) const {
    const double excess = std::max(std::abs(pull) - l1_at(j), 0.0);
    return std::clamp(excess > 0 ? std::copysign(excess, pull) / curvature : 0, low(j), high(j));
  }

  // coef + step, exactly on any limit that it reaches but for rounding.
  Vector moved(const Vector& coef, const Vector& step) const {
    Vector to = coef + step;
    for (Index j = 0; j < lower.size(); ++j) {
      const double rounding = 1e-15 * std::abs(step[j]);
      to[j] = to[j] <= lower[j] + rounding   ? lower[j]
              : to[j] >= upper[j] - rounding ? upper[j]
                                             : to[j];
    }
    return to;
  }

  // How many such steps the limits have room for.
  double room(const Vector& coef, const Vector& step) const {
    double room = simd::infinity;
    for (Index j = 0; j < lower.size(); ++j)
      if (step[j] != 0)
        room = std::min(room, ((step[j] > 0 ? upper : lower)[j] - coef[j]) / step[j]);
    return room;
  }

  // Centres each term whose coefficients are to sum to zero.
  void level(Vector& v) const {
    if (!shared) return;
    auto by_equation = v.reshaped(shared, v.size() / shared);
    Vector mean = by_equation.rowwise().mean();
    if (l1.size()) mean = (l1.head(shared).array() == 0).select(mean, 0);
    by_equation.colwise() -= mean;
  }

  // From the loss's Hessian to one that can be factored. `unit` is a typical curvature.
  void add_to(Matrix& hessian, double unit) const {
    if (l2.size()) hessian.diagonal() += l2;
    if (shared) stiffen_shifts(hessian);
    for (const Index j : held) {
      hessian.row(j).setZero();
      hessian.col(j).setZero();
      hessian(j, j) = unit;
    }
  }

  // Of some of the coefficients, which make up `terms` whole terms.
  Penalty of(const std::vector<Index>& kept, Index terms) const {
    const auto pick = [&](const Vector& all) { return all.size() ? Vector(all(kept)) : all; };
    Penalty part{pick(l1), pick(l2), pick(lower), pick(upper), {}, shared ? terms : 0};
    for (const Index j : held)
      if (const auto at = std::lower_bound(kept.begin(), kept.end(), j);
          at != kept.end() && *at == j)
        part.held.push_back(at - kept.begin());
    return part;
  }

 private:
  // Steps never shift a levelled term, so any curvature will do in that direction. This is like the
  // term's own, unless outlying rows inflate that in only some of the equations.
  void stiffen_shifts(Matrix& hessian) const {
    const Index equations = hessian.rows() / shared;
    const Matrix diagonal = hessian.diagonal().reshaped(shared, equations);
    const double most = 100 * diagonal.row(0).mean();
    for (Index j = 0; j < shared; ++j) {
      if (l1_at(j) > 0) continue;
      const double usual = std::min(diagonal.row(j).mean(), most) / double(equations);
      const auto slots = Eigen::seqN(j, equations, shared);
      hessian(slots, slots).array() += std::max(usual, 1e-3 * diagonal.row(j).minCoeff());
    }
  }
};

}  // namespace fastlogit
