// Weighted sums of the terms and of their products, which depend on no family.
#pragma once

#include "fastlogit/kernels/sweep.hpp"

namespace fastlogit {

// Zero in the padding.
inline void row_weights(const Column& weights, const Rows& rows, double* to) {
  if (weights) return weights.copy(rows, to);
  std::fill(std::fill_n(to, rows.count, 1.0), to + rows.padded(), 0.0);
}

// X' v
inline Vector transposed(Sweep& sweep, const Column& v) {
  const Layout& layout = sweep.layout;
  const Vector total =
      sweep.sum({}, layout.vector_size, layout.product_cost(), [&](Block& block, double* sums) {
        PerRow values;
        v.copy<double>(block.rows, values);
        block.add_transposed(values, sums);
      });
  return layout.vector(total.data());
}

// X' diag(weights) X v. Each block is used for both products while it is in cache.
inline Vector gram_product(Sweep& sweep, const Column& weights, const Vector& v) {
  const Layout& layout = sweep.layout;
  const Vector slopes = layout.slopes(v);
  const Vector total =
      sweep.sum({}, layout.vector_size, 2 * layout.product_cost(), [&](Block& block, double* sums) {
        PerRow z, weight;
        block.product(slopes.data(), z);
        weights.copy<double>(block.rows, weight);
        for (Index i = 0; i < block.rows.padded(); ++i) z[i] *= weight[i];
        block.add_transposed(z, sums);
      });
  return layout.vector(total.data());
}

// X' diag(weights) X
inline Matrix gram(Sweep& sweep, const Column& weights) {
  const Layout& layout = sweep.layout;
  const Vector total =
      sweep.sum({}, layout.gram_size, layout.gram_cost(), [&](Block& block, double* sums) {
        PerRow weight;
        row_weights(weights, block.rows, weight);
        block.add_gram<double>(weight, sums);
      });
  return layout.gram(total.data());
}

// Each term's weighted sum, and below it its weighted sum of squares. Repeated sparse entries must
// have been summed.
inline Matrix moments(Sweep& sweep, const Column& weights) {
  const Layout& layout = sweep.layout;
  const Index size = layout.vector_size;
  const Vector total =
      sweep.sum({}, 2 * size, 2 * layout.product_cost(), [&](Block& block, double* sums) {
        PerRow weight;
        row_weights(weights, block.rows, weight);
        block.add_transposed(weight, sums);
        double* squares = sums + size;
        const kernels::Tile<double> tile = block.pack();
        const kernels::SparseBlock sparse = block.sparse();
        for (Index i = 0; i < block.rows.count; ++i) {
          const double w = weight[i];
          for (Index j = 0; j < layout.dense; j += simd::lanes) {
            const simd::Doubles x = simd::load(tile.data + i * tile.stride + j);
            simd::add_to(squares + j, x * x * w);
          }
          if (!sparse.starts) continue;
          for (Index e = sparse.starts[i], end = sparse.starts[i + 1]; e < end; ++e)
            squares[layout.dense + sparse.terms[e]] += w * sparse.values[e] * sparse.values[e];
        }
      });
  Matrix moments(2, layout.terms);
  moments.row(0) = layout.vector(total.data());
  moments.row(1) = total.segment(size, layout.terms);
  return moments;
}

// X diag(weights) X' of a dense design in standard coordinates, without its intercept. It is the
// Gram matrix of the transpose, which is copied a few columns at a time.
inline Matrix row_products(const Design& design, const Scaling& scaling, const Vector& weights,
                           Team& team) {
  constexpr Index at_once = 1024;
  const Index rows = design.rows, stride = round_up(rows, 8);
  const Scaling none = Scaling::none(1 + rows);
  Matrix products = Matrix::Zero(rows, rows), columns(stride, at_once);
  for (Index first = 1; first < design.terms(); first += at_once) {
    Design across;
    across.rows = std::min(at_once, design.terms() - first);
    across.matrix = {columns.data(), Type::f64, rows, stride};
    team.run((across.rows + 63) / 64, 2 * double(across.rows * rows), [&](Index group, int) {
      for (Index j = 64 * group; j < std::min(64 * group + 64, across.rows); ++j) {
        const Index term = first + j;
        design.dense_column(term).copy({0, rows}, columns.col(j).data());
        columns.col(j) =
            (columns.col(j).array() - scaling.centre[term]) * (1 / scaling.scale[term]);
      }
    });
    Sweep sweep(across, none, team);
    products += gram(sweep, {&weights[first]}).bottomRightCorner(rows, rows);
  }
  return products;
}

}  // namespace fastlogit
