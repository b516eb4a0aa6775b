// Coordinate descent on a quadratic plus an l1 penalty: the step of proximal Newton.
#pragma once

#include <algorithm>
#include <cmath>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

// Updates `coef`, and the quadratic's `gradient` there. It stops after a sweep that changes no
// coefficient's sign, and returns how many sweeps did.
inline int descend_coordinates(const Eigen::Ref<const Matrix>& hessian, const Vector& l1,
                               int sweeps, Eigen::Ref<Vector> coef, Eigen::Ref<Vector> gradient) {
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    bool settled = true;
    for (Index j = 0; j < coef.size(); ++j) {
      const double old = coef[j], pull = hessian(j, j) * old - gradient[j];
      const double excess = std::abs(pull) - l1[j];
      // The margin keeps a duplicate column from entering on rounding error.
      const bool active = hessian(j, j) > 0 && excess > (old == 0 ? 1e-10 * l1[j] : 0);
      coef[j] = active ? std::copysign(excess, pull) / hessian(j, j) : 0;
      if (coef[j] == old) continue;
      gradient += (coef[j] - old) * hessian.col(j);
      settled &= l1[j] == 0 || coef[j] * old > 0;
    }
    if (settled) return sweep;
  }
  return sweeps;
}

}  // namespace fastlogit
