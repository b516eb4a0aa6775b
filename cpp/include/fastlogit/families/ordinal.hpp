// Proportional odds: logit P(y >= k) = X b - cut[k]. The first cut is zero, since X has an
// intercept, and the others are the family's own coefficients.
//
// With a and b for the log-odds at the cuts below and above a row's level, its probability is
// sigmoid(a) sigmoid(-b) (1 - exp(b - a)). So a row is two logistic outcomes, and a term that
// depends only on the gap between its cuts.
#pragma once

#include "fastlogit/families/differenced.hpp"
#include "fastlogit/families/logistic_rows.hpp"
#include "fastlogit/passes/influence.hpp"

namespace fastlogit {

// `y` holds level numbers. `decided` is optional: its bits 1 and 2 say that a row is certain to lie
// above its lower cut, or below its upper one.
class Ordinal : public Evaluator {
 public:
  Ordinal(const Design& design, const Scaling& scaling, Team& team, const Response& response,
          Index levels, Column decided = {})
      : Evaluator(design, scaling, team, response, 1, levels - 2),
        layout_(sweep.layout),
        levels_(levels),
        decided_(decided) {
    Design bare;
    bare.rows = design.rows;
    between_ =
        Sweep(bare, Scaling::none(1), team).sum({}, levels, 1, [&](Block& block, double* sums) {
          const Sides sides(*this, block.rows);
          for (Index i = 0; i < block.rows.count; ++i)
            sums[sides.cut[1][i] ? sides.cut[0][i] : 0] += sides.weight.values[i];
        });
  }

  std::unique_ptr<Evaluator> on(const Design& other, const Scaling& its) const override {
    return std::make_unique<Ordinal>(other, its, team, response, levels_, decided_);
  }

  Sums evaluate(const Vector& coef, Measure measure, const Subsample& sample) override {
    const Index terms = layout_.terms, width = layout_.vector_size;
    const Vector slopes = layout_.slopes(coef.head(terms)), cuts = all_cuts(coef);
    const Index cuts_at = gradient_at + width, gram_at = cuts_at + round_up(levels_, 8);
    const Index border_at = gram_at + layout_.gram_size;
    const double cost = 2 * layout_.product_cost() + 6 +
                        (measure.kind ? 1.5 * layout_.gram_cost() / double(measure.stride) : 0);
    const Index size = measure.kind ? border_at + levels_ * width : gram_at;
    const Vector total =
        sweep_for(measure, sample).sum(sample, size, cost, [&](Block& block, double* sums) {
          Sides sides(*this, block.rows);
          sides.predict(block, slopes, response.offset, cuts);
          PerRow residual[2], weight[2];
          const double curved = sides.pointwise(block, residual, weight, sums[loss_at]);
          sides.add_by_cut(residual, sums + cuts_at);
          block.add_transposed(add(block.rows, residual), sums + gradient_at);
          sums[curvature_at] += curved;
          if (!measure.kind || !sweep.sampled(block.rows, measure.stride)) return;
          sums[sampled_curvature_at] += curved;
          const kernels::Tile<double> tile = block.pack();
          for (const int side : {0, 1}) {
            if (measure.kind == Measure::rough)
              drop_saturated(block.rows, sides.z[side], rough_saturation, weight[side]);
            add_by_group(block, tile, weight[side], sides.cut[side], sums + border_at, width);
          }
          measure.kind == Measure::exact
              ? block.add_gram<double>(add(block.rows, weight), sums + gram_at)
              : block.add_gram<float>(add(block.rows, weight), sums + gram_at);
        });
    const double scale = double(sample.stride);
    Sums sums = common_sums(total, measure, sample);
    sums.gradient.resize(shape.size());
    sums.gradient.head(terms) = -scale * layout_.vector(&total[gradient_at]);
    sums.gradient.tail(shape.own) = scale * total.segment(cuts_at + 2, shape.own);
    if (measure.kind) {
      const double factor = scale / sums.share;
      const auto border =
          Matrix::Map(&total[border_at], width, levels_).topRightCorner(terms, shape.own);
      Matrix& hessian = sums.hessian.setZero(shape.size(), shape.size());
      hessian.topLeftCorner(terms, terms) = factor * layout_.gram(&total[gram_at]);
      hessian.topRightCorner(terms, shape.own) = -factor * border;
      hessian.bottomLeftCorner(shape.own, terms) = -factor * border.transpose();
      hessian.diagonal().tail(shape.own) = factor * border.row(0);
    }
    add_gaps(cuts, sums);
    return sums;
  }

  std::unique_ptr<Curvature> curvature(const Vector& coef) override {
    const Vector slopes = layout_.slopes(coef.head(layout_.terms)), cuts = all_cuts(coef);
    Vector weights(shape.rows);
    Vector own =
        light_sweep().sum({}, levels_, layout_.product_cost() + 6, [&](Block& block, double* sums) {
          Sides sides(*this, block.rows);
          sides.predict(block, slopes, response.offset, cuts);
          PerRow residual[2], weight[2];
          double loss = 0;
          sides.pointwise(block, residual, weight, loss);
          sides.add_by_cut(weight, sums);
          std::copy_n(add(block.rows, weight), block.rows.count, &weights[block.rows.first]);
        });
    each_gap(cuts, [&](Index k, double count, double u) {
      own.segment<2>(k).array() += count * u * (1 + u);
    });
    return std::make_unique<DifferencedCurvature>(*this, coef, std::move(weights),
                                                  own.tail(shape.own));
  }

  bool has_thresholds() const override { return true; }

  // No row's length bounds the change in a narrow gap's curvature.
  double unit_move() const override { return simd::infinity; }

  double largest_move(const Vector& coef, const Vector& step, Index stride,
                      double saturation) override {
    const Index terms = layout_.terms;
    const Vector slopes = layout_.slopes(coef.head(terms)), cuts = all_cuts(coef);
    const Vector direction = layout_.slopes(step.head(terms)), shifts = all_cuts(step);
    double largest = sweep.maximum({stride, {}}, 2 * layout_.product_cost() + 4, [&](Block& block) {
      Sides now(*this, block.rows), moves = now;
      now.predict(block, slopes, response.offset, cuts);
      moves.predict(block, direction, {}, shifts, 0);
      return std::max(largest_live_move(block.rows, now.z[0], moves.z[0], now.weight, saturation),
                      largest_live_move(block.rows, now.z[1], moves.z[1], now.weight, saturation));
    });
    each_gap(cuts, [&](Index k, double, double u) {
      if (u > std::exp(-saturation))
        largest = std::max(largest, (1 + 2 * u) * std::abs(shifts[k + 1] - shifts[k]));
    });
    return largest;
  }

  std::optional<Subsample> subsample(Index stride) override {
    if (double(shape.rows) / double(stride) < rows_needed() + 200 * double(levels_)) return {};
    Subsample sample;
    sample.stride = stride;
    return sample;
  }

 private:
  // A block's outcomes: side 0 is an event at the lower cut, and side 1 a non-event at the upper.
  struct Sides {
    Sides(const Ordinal& family, const Rows& block)
        : rows(block), weighted(family.response.weights || block.count != block.padded()) {
      std::int32_t decided[most_block_rows] = {};
      family.response.y.copy(rows, cut[0]);
      if (family.decided_) family.decided_.copy(rows, decided);
      for (Index i = 0, count = rows.padded(), top = family.levels_ - 1; i < count; ++i) {
        cut[1][i] = cut[0][i] == top || decided[i] & 2 ? 0 : cut[0][i] + 1;
        cut[0][i] = decided[i] & 1 ? 0 : cut[0][i];
      }
      row_weights(family.response.weights, rows, weight);
    }

    // A side without a cut gets log-odds at which it costs nothing.
    void predict(Block& block, const Vector& slopes, const Column& offset, const Vector& cuts,
                 double certain = 200) {
      PerRow x;
      log_odds(block, slopes, offset, x);
      const double* at = cuts.data();
      for (Index i = 0, count = rows.padded(); i < count; ++i)
        z[0][i] = at[cut[0][i]], z[1][i] = at[cut[1][i]];
      for (Index i = 0; i < rows.padded(); i += simd::lanes) {
        for (const int side : {0, 1}) {
          const simd::Doubles own = simd::load(z[side] + i), row = simd::load(x + i);
          simd::store(z[side] + i,
                      own == -simd::infinity ? 0 * row + (side ? -certain : certain) : row - own);
        }
      }
    }

    double pointwise(Block& block, PerRow* residual, PerRow* curvature, double& loss) {
      double curved = 0;
      for (const int side : {0, 1}) {
        PerRow y;
        std::fill_n(y.values, rows.padded(), 1.0 - side);
        curved += (weighted ? logistic_rows<true> : logistic_rows<false>)(block, z[side], y, weight,
                                                                          residual[side],
                                                                          curvature[side], loss);
      }
      return curved;
    }

    void add_by_cut(PerRow* values, double* sums) const {
      for (Index i = 0; i < rows.count; ++i)
        sums[cut[0][i]] += values[0][i], sums[cut[1][i]] += values[1][i];
    }

    const Rows rows;
    const bool weighted;
    std::int32_t cut[2][most_block_rows];  // 0 for none.
    PerRow weight, z[2];
  };

  // Into the first.
  static double* add(const Rows& rows, PerRow* both) {
    for (Index i = 0; i < rows.padded(); i += simd::lanes)
      simd::add_to(both[0] + i, simd::load(both[1] + i));
    return both[0];
  }

  // Cut k lies below level k.
  Vector all_cuts(const Vector& coef) const {
    Vector cuts(levels_);
    cuts[0] = -simd::infinity, cuts[1] = 0, cuts.tail(shape.own) = coef.tail(shape.own);
    return cuts;
  }

  // Calls use(k, count, u) for each level that has rows between two cuts, with u = 1 / expm1(gap).
  template <class Use>
  void each_gap(const Vector& cuts, Use use) const {
    for (Index k = 1; k + 1 < levels_; ++k)
      if (between_[k] > 0) use(k, between_[k], 1 / std::expm1(cuts[k + 1] - cuts[k]));
  }

  // Cuts out of order make the loss infinite, so the line search keeps them apart.
  void add_gaps(const Vector& cuts, Sums& sums) const {
    each_gap(cuts, [&](Index k, double count, double u) {
      sums.loss += u >= 0 ? count * std::log1p(u) : simd::infinity;
      const Index upper = layout_.terms + k - 1, lower = upper - 1;
      const double curvature = count * u * (1 + u);
      sums.gradient[upper] -= count * u;
      if (k > 1) sums.gradient[lower] += count * u;
      if (!sums.hessian.size()) return;
      sums.hessian(upper, upper) += curvature;
      if (k == 1) return;
      sums.hessian(lower, lower) += curvature;
      sums.hessian(lower, upper) = sums.hessian(upper, lower) = -curvature;
    });
  }

  const Layout& layout_;
  const Index levels_;
  const Column decided_;
  Vector between_;  // Each level's weight of rows with two cuts.
};

}  // namespace fastlogit
