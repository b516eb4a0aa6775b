// Weighted least squares of every term on the dummies of some factors, which are never made.
//
// The rows are sorted by the first factor, so its effects are each set's mean, exactly. The later
// factors' effects come from conjugate gradients on what is left, for all the terms at once.
#pragma once

#include "fastlogit/kernels/spans.hpp"

namespace fastlogit {

struct Factors {
  Sets first;
  std::vector<const std::int32_t*> codes;  // Of the later ones, whose levels are numbered as one.
  Index later_levels = 0;

  Index levels() const { return first.count + later_levels; }
};

class Within {
 public:
  Within(Sweep& sweep, Spans& spans, const Factors& factors)
      : layout_(sweep.layout),
        spans_(spans),
        factors_(factors),
        width_(round_up(layout_.terms, 8)),
        shares_(sweep.team.size()) {}

  // `target` takes the intercept's place among the terms, and the others start from their last
  // effects. A term's error is to be `accuracy` of what is left of it, and the target's
  // `target_accuracy` of what the later factors explain. Returns whether that was reached.
  bool solve(const double* weights, const double* target, double accuracy, double target_accuracy) {
    weights_ = weights, target_ = target;
    if (!first.size())
      first.resize(width_, factors_.first.count), later.setZero(width_, factors_.later_levels);
    later.row(0).setZero();
    const bool solved = !later.size() || solve_later(accuracy, target_accuracy);
    measure();
    return solved;
  }

  Matrix first, later;  // Terms, padded, by levels.
  Matrix gram;          // Of what is left of the terms.
  Vector squares;       // Of the terms as they were.

 private:
  using Lanes = Eigen::ArrayXd;

  using Line = simd::Line;

  // Eight terms of a span's rows. It is passed by value, and one or two later factors are counted
  // at compile time, so that the loops keep it all in registers.
  template <int Count>
  struct Strip {
    const double *weights, *x, *target;  // The last two may be absent.
    const std::int32_t* const* all_codes;
    const std::int32_t* codes[Count ? Count : 1];
    const double* effects;
    double* left;
    Index j, first, stride, width, factors;

    template <class Use>
    FASTLOGIT_INLINE void each_level(Index i, Use use) const {
      for (Index f = 0; f < (Count ? Count : factors); ++f)
        use((Count ? codes[f] : all_codes[f])[first + i] * width);
    }

    // Calls use(i, values) for a set's rows, with x less the later effects and less the set's mean,
    // which it returns.
    template <bool HasData, class Use>
    FASTLOGIT_INLINE Line demeaned(Index at, Index count, Use use) const {
      Line mean{};
      double total = 0;
      for (Index i = at; i < at + count; ++i) {
        Line row = HasData ? Line::at(x + i * stride) : Line{};
        if (HasData && target) row.v[0][0] = target[i];
        each_level(i, [&](Index level) FASTLOGIT_LAMBDA { row = row - Line::at(effects + level); });
        row.store_at(left + 8 * i);
        mean = mean + row * weights[i], total += weights[i];
      }
      mean = mean * (total > 1e-300 ? 1 / total : 0);
      for (Index i = at; i < at + count; ++i) use(i, Line::at(left + 8 * i) - mean);
      return mean;
    }

    FASTLOGIT_INLINE void scatter(Index i, const Line& values, double* sums) const {
      const Line weighted = values * weights[i];
      each_level(i, [&](Index level) FASTLOGIT_LAMBDA { weighted.add_to(sums + j + level); });
    }
  };

  template <class Use>
  void each_strip(Span& span, kernels::Tile<double> x, const Matrix& effects, Use use) const {
    const Index first = span.rows.first, count = Index(factors_.codes.size());
    const auto with = [&](auto known) {
      for (Index j = 0; j < width_; j += 8) {
        Strip<known()> strip{weights_ + first,
                             x.data ? x.data + j : nullptr,
                             j ? nullptr : target_ + first,
                             factors_.codes.data(),
                             {},
                             count ? effects.data() + j : nullptr,
                             span.scratch(0, 8),
                             j,
                             first,
                             x.stride,
                             width_,
                             count};
        std::copy_n(factors_.codes.data(), known(), strip.codes);
        use(strip);
      }
    };
    count == 1   ? with(std::integral_constant<int, 1>{})
    : count == 2 ? with(std::integral_constant<int, 2>{})
                 : with(std::integral_constant<int, 0>{});
  }

  double row_cost() const { return double(width_) * (0.2 + 0.3 * double(factors_.codes.size())); }

  // Minus the later factors' Hessian, with the first eliminated, times v.
  Vector minus_product(const Matrix& v) {
    return spans_.sum(1, v.size(), row_cost(), [&](Span& span, double* sums) {
      each_strip(span, {}, v, [&span, sums, mixed = mixed_.data()](const auto strip) {
        span.each_set([=](Index set, Index at, Index count) FASTLOGIT_LAMBDA {
          if (mixed[set])
            strip.template demeaned<false>(at, count,
                                           [&](Index i, const Line& left)
                                               FASTLOGIT_LAMBDA { strip.scatter(i, left, sums); });
        });
      });
    });
  }

  // A set's part of that Hessian's diagonal. Returns whether it has any: one that keeps to a single
  // level of each later factor says nothing of them.
  bool add_diagonal(Index begin, Index end, double* share, double* diagonal) const {
    const double *const w = weights_, total = std::accumulate(w + begin, w + end, 0.0);
    if (!(total > 1e-300)) return false;
    const double inverse = 1 / total;
    bool mixed = false;
    for (const std::int32_t* codes : factors_.codes) {
      if (std::adjacent_find(codes + begin, codes + end, std::not_equal_to<>()) == codes + end)
        continue;
      mixed = true;
      for (Index i = begin; i < end; ++i) share[codes[i]] += w[i];
      // Less its rounding error, which is all there is where other levels' rows are separated.
      for (Index i = begin; i < end; ++i)
        diagonal[codes[i]] += w[i] * ((total - share[codes[i]]) * inverse - 1e-14);
      for (Index i = begin; i < end; ++i) share[codes[i]] = 0;
    }
    return mixed;
  }

  bool solve_later(double accuracy, double target_accuracy) {
    const Index levels = later.cols(), size = later.size();
    mixed_.resize(factors_.first.count);
    const Vector total =
        spans_.sum(1, size + 2 * width_ + levels, 3 * row_cost(), [&](Span& span, double* sums) {
          const kernels::Tile<double> x = span.terms();
          Vector& share = shares_[span.member];
          if (!share.size()) share.setZero(levels);
          span.each_set([&](Index set, Index at, Index count) {
            const Index begin = span.rows.first + at;
            mixed_[set] =
                add_diagonal(begin, begin + count, share.data(), sums + size + 2 * width_);
          });
          each_strip(span, x, later, [&span, sums, size, mixed = mixed_.data()](const auto strip) {
            Line of_left{}, of_means{};
            span.each_set([&](Index set, Index at, Index count) FASTLOGIT_LAMBDA {
              if (!mixed[set]) return;
              double weight = 0;
              const Line mean = strip.template demeaned<true>(
                  at, count, [&](Index i, const Line& left) FASTLOGIT_LAMBDA {
                    strip.scatter(i, left, sums);
                    of_left = of_left + left.squared() * strip.weights[i],
                    weight += strip.weights[i];
                  });
              of_means = of_means + mean.squared() * weight;
            });
            of_left.add_to(sums + size + strip.j),
                of_means.add_to(sums + size + strip.width + strip.j);
          });
        });
    const auto diagonal = total.tail(levels).array();
    const Vector inverse = (diagonal > 1e-300).select(diagonal.inverse(), 0);
    const auto dots = [](const auto& a, const auto& b) -> Lanes {
      return a.cwiseProduct(b).rowwise().sum();
    };
    Matrix residual = total.head(size).reshaped(width_, levels),
           direction = residual * inverse.asDiagonal();
    Lanes left = total.segment(size, width_), squared = dots(residual, direction);
    const Lanes rounding =
        1e-27 * (left + total.segment(size + width_, width_).array() + diagonal.sum());
    const double of_target = target_accuracy * target_accuracy * squared[0];
    for (Index products = 0;; ++products) {
      Lanes goal = accuracy * accuracy * left;
      goal[0] = of_target;
      const Eigen::Array<bool, Eigen::Dynamic, 1> open = squared > goal.max(rounding);
      if (!open.any() || products > 1000 + 10 * levels) return !open.any();
      const Vector flat = minus_product(direction);
      const auto product = Matrix::Map(flat.data(), width_, levels);
      const Lanes curvature = -dots(direction, product);
      // Shifting all the levels of a component has no curvature but rounding error.
      const Lanes noise = 1e-14 * (direction.cwiseAbs2() * diagonal.max(0.0).matrix()).array();
      const Vector length = (open && curvature > noise).select(squared / curvature, 0);
      later += length.asDiagonal() * direction, residual += length.asDiagonal() * product;
      left -= length.array() * squared;
      const Lanes before = std::exchange(squared, residual.cwiseAbs2() * inverse);
      squared = (length.array() > 0).select(squared, 0);
      const Vector carried = (before > 0).select(squared / before, 0);
      direction = residual * inverse.asDiagonal() + carried.asDiagonal() * direction;
    }
  }

  void measure() {
    const Index terms = layout_.terms, stride = RowGram<double>::stride(terms);
    const Vector total = spans_.sum(
        1, width_ + RowGram<double>::size(terms), layout_.gram_cost() + row_cost(),
        [&](Span& span, double* sums) {
          const kernels::Tile<double> x = span.terms();
          RowGram<double> rows(span, 1, terms);
          double *const roots = span.scratch(2), *const to = rows.next_row();
          const Index begin = span.rows.first;
          Lanes::Map(roots, span.rows.count) = Lanes::Map(weights_ + begin, span.rows.count).sqrt();
          for (Index i = 1; i < span.rows.count; ++i) rows.next_row();
          each_strip(span, x, later,
                     [&span, sums, roots, to, stride, means = first.data()](const auto strip) {
                       Line whole{};
                       span.each_set([&](Index set, Index at, Index count) FASTLOGIT_LAMBDA {
                         strip
                             .template demeaned<true>(
                                 at, count,
                                 [&](Index i, const Line& left) FASTLOGIT_LAMBDA {
                                   (left * roots[i]).store_at(to + i * stride + strip.j);
                                   whole = whole + Line::at(strip.x + i * strip.stride).squared() *
                                                       strip.weights[i];
                                 })
                             .store_at(means + set * strip.width + strip.j);
                       });
                       whole.add_to(sums + strip.j);
                     });
          rows.add_to(sums + width_);
        });
    squares = total.head(terms), gram = RowGram<double>::matrix(&total[width_], terms);
  }

  const Layout& layout_;
  Spans& spans_;
  const Factors& factors_;
  const Index width_;
  const double *weights_ = nullptr, *target_ = nullptr;
  std::vector<char> mixed_;
  std::vector<Vector> shares_;  // For each thread, zeros by level.
};

}  // namespace fastlogit
