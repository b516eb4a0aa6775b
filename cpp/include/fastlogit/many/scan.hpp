// One fit for each of many columns, beside the same covariates. The fit without any of them is
// every member's start, and one product with its weights borders its Hessian.
#pragma once

#include "fastlogit/many/members.hpp"

namespace fastlogit::many {

struct Scanned {
  double coef = std::nan(""), std_err = std::nan(""), loss = 0;
  double dropped = 0;  // The observations in which the column is missing.
};

class Scan {
 public:
  // `counts` are each row's observations. The covariates' `settings` hold those that are left out.
  Scan(const Design& design, const Scaling& scaling, Team& team, const Response& response,
       Column counts, const Vector& coef, const Baseline& baseline, Settings settings)
      : design_(design),
        response_(response),
        counts_(counts),
        baseline_(baseline),
        settings_(std::move(settings)),
        slot_(design.dense_terms()),
        scratch_(team.size()) {
    Binomial rows(design, scaling, team, response);
    null_ = rows.evaluate(coef, {Measure::exact}, {}), radius_ = longest_row(rows.light_sweep());
    residuals_.resize(design.rows), curvatures_.resize(design.rows);
    const Vector slopes = rows.sweep.layout.slopes(coef);
    rows.sweep.each({}, rows.shape.product_cost + 2, [&](Block& block) {
      PerRow z, y, weight, residual, curvature;
      double loss = 0;
      log_odds(block, slopes, response.offset, z);
      response.y.copy<double>(block.rows, y), row_weights(response.weights, block.rows, weight);
      logistic_rows<true>(block, z, y, weight, residual, curvature, loss);
      std::copy_n(residual.values, block.rows.count, &residuals_[block.rows.first]);
      std::copy_n(curvature.values, block.rows.count, &curvatures_[block.rows.first]);
    });
    for (Index j = 0; j < design.terms(); ++j) others_.push_back(j + (j >= slot_));
    for (Index& j : settings_.penalty.held) j = others_[j];
    coef_ = widened(coef, 0), scaling_ = {widened(scaling.centre, 0), widened(scaling.scale, 1)};
    baseline_.coef = coef_, baseline_.loss = simd::infinity;
  }

  Scanned fit(const Column& column, bool drops, Team& team, int thread) {
    auto& [values, weights, weighted] = scratch_[thread];
    const Index count = design_.rows;
    values.resize(round_up(count, 8));
    column.copy({0, count}, values.data());
    Design design;
    design.rows = count, design.columns = {{values.data()}};
    const Scaling own =
        probe_scaling(design, settings_.penalty.held.empty() || settings_.penalty.held[0] != 0);
    const double centre = own.centre[1], scale = own.scale[1];
    Scanned found;
    const bool dropped = drops && drop_missing(values, centre, response_.weights, count, weights);
    if (dropped) {
      weighted.resize(values.size()), row_weights(counts_, {0, count}, weighted.data());
      column.visit([&](auto x) {
        for (Index i = 0; i < count; ++i)
          found.dropped += std::isnan(double(x[i * column.stride])) ? weighted[i] : 0;
      });
    }
    // What is constant but for rounding looks informative once it is centred.
    if (scale < 1e-9 * std::abs(centre)) return found;

    design = design_, design.columns.push_back({values.data()});
    Scaling scaling = scaling_;
    scaling.centre[slot_] = centre, scaling.scale[slot_] = scale;
    Binomial rows(
        design, scaling, team,
        {response_.y, dropped ? Column{weights.data()} : response_.weights, response_.offset});
    const auto x = (values.head(count).array() - centre) * (1 / scale);
    weighted = x * curvatures_.array();
    Guide guide{coef_, Matrix(coef_.size(), coef_.size()), baseline_.total_weight,
                std::hypot(radius_, x.abs().maxCoeff())};
    guide.hessian(others_, others_) = null_.hessian;
    guide.hessian.col(slot_) = transposed(rows.sweep, {weighted.data()});
    guide.hessian.row(slot_) = guide.hessian.col(slot_).eval();
    std::optional<Point> start;
    if (!dropped) {
      start = Point{coef_,
                    {null_.loss,
                     widened(null_.gradient, -(x * residuals_.array()).sum()),
                     {},
                     1,
                     null_.curvature},
                    {},
                    0,
                    {}};
    }
    Solution solution = guide.lead(rows, baseline_, settings_, std::move(start));
    if (solution.stop != Stop::converged) return found;
    const Vector spread = solution.hessian.llt().matrixL().solve(Vector::Unit(coef_.size(), slot_));
    found.coef = solution.coef[slot_] / scale, found.std_err = spread.norm() / scale,
    found.loss = solution.loss;
    return found;
  }

 private:
  struct Scratch {
    Vector values, weights, weighted;
  };

  Vector widened(const Vector& of_others, double own) const {
    Vector all = Vector::Constant(of_others.size() + 1, own);
    all(others_) = of_others;
    return all;
  }

  const Design& design_;
  const Response response_;
  const Column counts_;
  Baseline baseline_;
  Settings settings_;
  const Index slot_;  // The column's, after the dense covariates.
  std::vector<Index> others_;
  Scaling scaling_;
  Vector coef_, residuals_, curvatures_;
  Sums null_;
  double radius_;
  std::vector<Scratch> scratch_;
};

}  // namespace fastlogit::many
