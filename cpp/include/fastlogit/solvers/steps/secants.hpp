// BFGS updates, kept as the steps and the changes in the gradient that they made.
#pragma once

#include <algorithm>
#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

class Secants {
 public:
  explicit Secants(std::size_t most) : most_(most) {}

  std::size_t count() const { return pairs_.size(); }
  void clear() { pairs_.clear(); }

  void add(Vector step, Vector change) {
    const double curvature = step.dot(change);
    if (!(curvature > 0)) return;
    if (pairs_.size() == most_) pairs_.erase(pairs_.begin());
    pairs_.push_back({std::move(step), std::move(change), curvature});
  }

  // Forgets what they say of the coefficients whose entry in `free` is 0.
  void restrict_to(const Vector& free) {
    for (Pair& pair : pairs_) {
      pair.step.array() *= free.array(), pair.change.array() *= free.array();
      pair.curvature = pair.step.dot(pair.change);
    }
    const auto useless = [](const Pair& pair) { return !(pair.curvature > 0); };
    pairs_.erase(std::remove_if(pairs_.begin(), pairs_.end(), useless), pairs_.end());
  }

  // The inverse of the curvature that the last step met.
  double scale() const {
    return pairs_.empty() ? 1 : pairs_.back().curvature / pairs_.back().change.squaredNorm();
  }

  // H^-1 x by the two-loop recursion. `first(x)` applies the inverse before any update, in place.
  template <class First>
  Vector solve(Vector x, First first) const {
    std::vector<double> shares(pairs_.size());
    for (std::size_t k = pairs_.size(); k-- > 0;) {
      shares[k] = pairs_[k].step.dot(x) / pairs_[k].curvature;
      x -= shares[k] * pairs_[k].change;
    }
    first(x);
    for (std::size_t k = 0; k < pairs_.size(); ++k)
      x += (shares[k] - pairs_[k].change.dot(x) / pairs_[k].curvature) * pairs_[k].step;
    return x;
  }

 private:
  struct Pair {
    Vector step, change;
    double curvature;
  };

  const std::size_t most_;
  std::vector<Pair> pairs_;
};

}  // namespace fastlogit
