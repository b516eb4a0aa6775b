// The conditional logit's arithmetic on the sets of one span.
#pragma once

#include <numeric>

#include "fastlogit/families/evaluator.hpp"
#include "fastlogit/families/logistic_rows.hpp"
#include "fastlogit/kernels/spans.hpp"
#include "fastlogit/math/draws.hpp"

namespace fastlogit {

// It keeps the sets that have both outcomes. Where events outnumber the others, the two swap roles.
class SetOutcomes {
 public:
  SetOutcomes& read(Span& span, const Vector& slopes, const Response& response) {
    span_ = &span, z_ = span.scratch(0), y_ = span.scratch(1), odds_ = span.scratch(2);
    residual = span.scratch(3), variance = span.scratch(4);
    double* weight = variance;
    span.each_block([&](Block& block, Index at) {
      log_odds(block, slopes, response.offset, z_ + at);
      response.y.copy(block.rows, y_ + at);
      row_weights(response.weights, block.rows, weight + at);
    });
    sets_.clear(), live_.resize(span.rows.count), loss_ = product_ = 0;
    Index kept = 0;
    span.each_set([&](Index, Index at, Index count) {
      Set set{kept, 0, 0, 0, 1};
      double events = 0;
      for (Index i = at; i < at + count; ++i) {
        if (!(weight[i] > 0)) continue;
        const Index to = kept + set.rows++;
        events += y_[i], set.weight = weight[i], live_[to] = i, z_[to] = z_[i], y_[to] = y_[i];
      }
      set.events = Index(events);
      if (set.events == 0 || set.events == set.rows) return;
      if (2 * set.events > set.rows) {
        set.events = set.rows - set.events, set.sign = -1;
        for (Index i = kept; i < kept + set.rows; ++i) z_[i] = -z_[i], y_[i] = 1 - y_[i];
      }
      sets_.push_back(set), kept += set.rows;
    });
    kept_ = kept;
    return *this;
  }

  // A row this far from the last likely event is as good as certain, and goes no further.
  void take_odds() {
    constexpr double far = 150;
    for (const Set& set : sets_) {
      const double* z = z_ + set.at;
      double top = z[0], bottom = z[0];
      for (Index i = 1; i < set.rows; ++i)
        top = std::max(top, z[i]), bottom = std::min(bottom, z[i]);
      const bool wide = top - bottom > far;
      if (wide) top = z_[pivot(set)];
      for (Index i = set.at; i < set.at + set.rows; ++i) {
        odds_[i] = z_[i] - top;
        if (!wide) continue;
        loss_ += set.weight * std::max((y_[i] != 0 ? -odds_[i] : odds_[i]) - far, 0.0);
        odds_[i] = std::clamp(odds_[i], -far, far) - far;
      }
    }
    for (Index i = 0; i < kept_; i += simd::lanes)
      simd::store(odds_ + i, simd::exp_negative(simd::min(simd::splat(0), simd::load(odds_ + i))));
  }

  // Fills in `residual` and `variance`, and returns the latter's sum. With the rows `x`, it adds
  // to the Hessian too.
  template <class Gram>
  double solve(kernels::Tile<double> x, Gram& gram, double* cross) {
    const Index width = round_up(x.columns, simd::lanes);
    std::fill_n(residual, span_->rows.padded(), 0.0),
        std::fill_n(variance, span_->rows.padded(), 0.0);
    double *centred = span_->scratch(5, width), *h = span_->scratch(6, width), *p = z_, curved = 0;
    Index crossed = 0;
    for (const Set& set : sets_) {
      const Index* row = &live_[set.at];
      const double* y = y_ + set.at;
      double* q = odds_ + set.at;
      // Differences from the first row are exactly zero for a term that is constant in the set.
      const auto difference = [&](Index i, Index j) {
        return simd::load(x.data + row[i] * x.stride + j) -
               simd::load(x.data + row[0] * x.stride + j);
      };
      if (set.events == 1) {
        softmax(set, p, q);
        add_rows(set, p, width, difference, gram);
      } else {
        double *own = centred + crossed * width, *paired = h + crossed * width;
        for (Index i = 0; i < set.rows; ++i)
          for (Index j = 0; j < width; j += simd::lanes)
            simd::store(own + i * width + j, difference(i, j));
        draws_.prepare(q, set.rows, set.events);
        draws_.odds_against(y, [&](double t) { add_loss(set.weight, t); });
        draws_.inclusions(p, q, own, paired, width);
        if (set.weight != 1) Vector::Map(paired, set.rows * width) *= set.weight;
        crossed += set.rows;
      }
      for (Index i = 0; i < set.rows; ++i) {
        residual[row[i]] = set.sign * set.weight * (y[i] * q[i] - (1 - y[i]) * p[i]);
        curved += variance[row[i]] = set.weight * p[i] * q[i];
      }
    }
    if (crossed && width)
      Matrix::Map(cross, width, width).noalias() +=
          Matrix::Map(centred, width, crossed) * Matrix::Map(h, width, crossed).transpose();
    return curved;
  }

  double loss() const { return loss_ + product_weight_ * std::log1p(product_); }

  double largest_move(const double* u, double saturation) {
    double largest = 0;
    for (const Set& set : sets_) {
      const Index middle = pivot(set);
      for (Index i = set.at; i < set.at + set.rows; ++i) {
        const double move = std::abs(u[live_[i]] - u[live_[middle]]);
        if (std::abs(z_[i] - z_[middle]) - move < saturation) largest = std::max(largest, move);
      }
    }
    return largest;
  }

  double *residual = nullptr, *variance = nullptr;  // By row of the span.

 private:
  struct Set {
    Index at, rows, events;
    double weight, sign;
  };

  // The row with the k-th largest log-odds, for k events.
  Index pivot(const Set& set) {
    if (set.events == 1) return std::max_element(z_ + set.at, z_ + set.at + set.rows) - z_;
    ranked_.resize(set.rows);
    std::iota(ranked_.begin(), ranked_.end(), set.at);
    const auto key = [&](Index i) { return std::isnan(z_[i]) ? 0 : z_[i]; };
    std::nth_element(ranked_.begin(), ranked_.begin() + set.events - 1, ranked_.end(),
                     [&](Index a, Index b) { return key(a) > key(b); });
    return ranked_[set.events - 1];
  }

  // From the odds in `q`. The event's q is a sum, as 1 - p would lose a well-fitted set's digits.
  void softmax(const Set& set, double* p, double* q) {
    const double* y = y_ + set.at;
    double own = 0, others = 0;
    for (Index i = 0; i < set.rows; ++i) own += y[i] * q[i], others += (1 - y[i]) * q[i];
    add_loss(set.weight, others / own);
    const double share = 1 / (own + others);
    for (Index i = 0; i < set.rows; ++i)
      p[i] = q[i] * share, q[i] = y[i] * others * share + (1 - y[i]) * (1 - p[i]);
  }

  // sqrt(p) (x - its mean under p)
  template <class Difference, class Gram>
  void add_rows(const Set& set, const double* p, Index width, Difference difference, Gram& gram) {
    if (!width) return;
    mean_.resize(width);
    for (Index j = 0; j < width; j += simd::lanes) {
      simd::Doubles mean{};
      for (Index i = 1; i < set.rows; ++i) mean += p[i] * difference(i, j);
      simd::store(&mean_[j], mean);
    }
    for (Index i = 0; i < set.rows; ++i) {
      auto* to = gram.next_row();
      const bool live = sizeof *to == 8 || p[i] > std::exp(-rough_saturation);
      const double root = live ? std::sqrt(set.weight * p[i]) : 0;
      for (Index j = 0; j < width; j += simd::lanes)
        simd::store(to + j, root * (difference(i, j) - simd::load(&mean_[j])));
    }
  }

  // weight * log(1 + t), with one logarithm for a run of equal weights.
  void add_loss(double weight, double t) {
    if (weight != product_weight_ || product_ > 1e100)
      loss_ = loss(), product_ = 0, product_weight_ = weight;
    product_ = product_ * (1 + t) + t;
  }

  Span* span_ = nullptr;
  double *z_ = nullptr, *y_ = nullptr, *odds_ = nullptr;  // Of the rows in `live_`.
  std::vector<Index> live_, ranked_;
  std::vector<Set> sets_;
  std::vector<double> mean_;
  Index kept_ = 0;
  Draws draws_;
  double loss_ = 0, product_ = 0, product_weight_ = 1;
};

}  // namespace fastlogit
