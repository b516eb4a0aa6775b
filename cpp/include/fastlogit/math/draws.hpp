// Which k of n rows are the events, given that k are, where each row has odds of its own.
//
// The rows are decided in turn. With s events still to place, row i is one with the chance
// odds[i] / (odds[i] + ratio), where `ratio` is that of the later rows' symmetric polynomials of
// degrees s and s - 1. Ratios stay within the range of the odds, so no set is large enough to
// overflow.
#pragma once

#include <algorithm>
#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

class Draws {
 public:
  void prepare(const double* odds, Index rows, Index events) {
    n_ = rows, k_ = events;
    if (Index(table_.size()) < n_ * (k_ + 1)) table_.resize(n_ * (k_ + 1));
    ratios_.assign(k_ + 1, 0);
    for (Index i = n_; i-- > 0;) {
      Chance* row = chances(i);
      row[0] = {0, 1};
      for (Index s = std::max<Index>(low(i), 1); s <= high(i); ++s) {
        const double total = odds[i] + ratios_[s], share = 1 / total;
        row[s] = {odds[i] * share, ratios_[s] * share};
        if (s > low(i)) ratios_[s] = total * row[s - 1].no;
      }
    }
  }

  // Calls use(t) for each row, such that the outcome has the probability 1 / prod(1 + t).
  template <class Use>
  void odds_against(const double* y, Use use) {
    for (Index i = 0, s = k_; s > 0; s -= Index(y[i++])) {
      const Chance chance = chances(i)[s];
      use(y[i] != 0 ? chance.no / chance.yes : chance.yes / chance.no);
    }
  }

  // Each row's chance of being an event, and of not being one. With rows `x` of `width` numbers, it
  // also writes rows `h` such that the covariance of the events' total x is x'h + h'x.
  void inclusions(double* p, double* q, const double* x, double* h, Index width) {
    reach_.assign(k_ + 1, 0), reach_[k_] = 1;
    // For each count of events left: the mean, on reaching it, of the sum so far of (y - p) x.
    drift_.assign((k_ + 1) * width, 0);
    for (Index i = 0; i < n_; ++i) {
      const Chance* row = chances(i);
      const Index first = low(i), last = high(i);
      double yes = 0, no = 0;
      for (Index s = first; s <= last; ++s)
        yes += reach_[s] * row[s].yes, no += reach_[s] * row[s].no;
      p[i] = yes, q[i] = no;
      for (Index j = 0; j < width; j += simd::lanes) {
        const simd::Doubles own = simd::load(x + i * width + j), if_yes = no * own,
                            if_no = -yes * own;
        simd::Doubles with_earlier{}, staying{};
        for (Index s = first; s <= last; ++s) {
          const simd::Doubles drift = simd::load(&drift_[s * width + j]);
          // The drifts add up to zero, so the smaller chance can stand for both.
          with_earlier += (yes < no ? row[s].yes : -row[s].no) * drift;
          if (s > 0)
            simd::store(&drift_[(s - 1) * width + j],
                        staying + row[s].yes * (drift + reach_[s] * if_yes));
          staying = row[s].no * (drift + reach_[s] * if_no);
        }
        simd::store(&drift_[last * width + j], staying);
        simd::store(h + i * width + j, with_earlier + 0.5 * yes * if_yes);
      }
      for (Index s = first; s <= last; ++s) {
        if (s > 0) reach_[s - 1] += reach_[s] * row[s].yes;
        reach_[s] *= row[s].no;
        if (reach_[s] < 1e-200) reach_[s] = 0;  // Subnormal numbers are slow.
      }
    }
  }

 private:
  struct Chance {
    double yes, no;
  };

  Chance* chances(Index i) { return &table_[i * (k_ + 1)]; }
  // The fewest and the most events that can be left at a row.
  Index low(Index i) const { return std::max<Index>(k_ - i, 0); }
  Index high(Index i) const { return std::min(k_, n_ - i); }

  Index n_ = 0, k_ = 0;
  std::vector<Chance> table_;
  std::vector<double> ratios_, reach_, drift_;
};

}  // namespace fastlogit
