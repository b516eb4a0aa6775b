// What robust covariances and prediction intervals need of each row, in standard coordinates.
#pragma once

#include "fastlogit/kernels/sweep.hpp"

namespace fastlogit {

// out[i] = x' C x for a symmetric C: a row's leverage, or the variance of its log-odds.
inline void quadratic_forms(Sweep& sweep, const Eigen::Ref<const Matrix>& form, double* out) {
  const Layout& layout = sweep.layout;
  const Index dense = layout.dense, width = round_up(dense, simd::lanes);
  // Column k holds term k's products with the dense terms up to it, each pair counted once.
  Matrix folded = Matrix::Zero(width, layout.terms);
  folded.topRows(dense).triangularView<Eigen::StrictlyUpper>() = 2 * form.topRows(dense);
  folded.diagonal().head(dense) = form.diagonal().head(dense);
  sweep.each({}, layout.product_cost() + layout.gram_cost(), [&](Block& block) {
    const kernels::Tile<double> tile = block.pack();
    PerRow total{};
    for (Index j = 0; j < dense; j += simd::lanes) {
      for (Index i = 0; i < tile.rows; i += 8) {
        const double* x = tile.data + i * tile.stride;
        simd::Doubles sums[8] = {};
        block.ahead.step();
        for (Index k = j; k < dense; ++k) {
          const simd::Doubles c = simd::load(&folded(j, k));
          FASTLOGIT_UNROLL
          for (int row = 0; row < 8; ++row) sums[row] += c * x[row * tile.stride + k];
        }
        FASTLOGIT_UNROLL
        for (int row = 0; row < 8; ++row) sums[row] *= simd::load(x + row * tile.stride + j);
        for (int row = 0; row < 8; row += simd::lanes)
          simd::add_to(total + i + row, simd::sums(sums + row));
      }
    }
    const kernels::SparseBlock sparse = block.sparse();
    for (Index i = 0; i < sparse.rows; ++i) {
      for (Index begin = sparse.starts[i], end = sparse.starts[i + 1], e = begin; e < end; ++e) {
        const Index term = dense + sparse.terms[e];
        double product = folded.col(term).dot(Vector::Map(tile.data + i * tile.stride, width));
        for (Index other = begin; other < end; ++other)
          product += sparse.values[other] * form(dense + sparse.terms[other], term);
        total[i] += sparse.values[e] * product;
      }
    }
    std::copy_n(total.values, block.rows.count, out + block.rows.first);
  });
}

// At least the Euclidean length of every row. Sparse entries may repeat, so they add up unsquared.
inline double longest_row(Sweep& sweep) {
  return std::sqrt(sweep.maximum({}, 2 * sweep.layout.product_cost(), [](Block& block) {
    block.ahead.hurry();
    const kernels::Tile<double> tile = block.pack();
    const kernels::SparseBlock sparse = block.sparse();
    double longest = 0;
    for (Index i = 0; i < block.rows.count; ++i) {
      simd::Doubles squares{};
      for (Index j = 0; j < tile.columns; j += simd::lanes) {
        block.ahead.pace<simd::bytes>(j / simd::lanes);
        const simd::Doubles x = simd::load(tile.data + i * tile.stride + j);
        squares += x * x;
      }
      double entries = 0;
      if (sparse.starts)
        for (Index e = sparse.starts[i]; e < sparse.starts[i + 1]; ++e)
          entries += std::abs(sparse.values[e]);
      longest = std::max(longest, simd::sum(squares) + entries * entries);
    }
    return longest;
  }));
}

// Adds factor[i] x_i to the `stride` sums of each row's group.
template <class Code>
void add_by_group(Block& block, kernels::Tile<double> tile, const double* factor, const Code* group,
                  double* sums, Index stride) {
  const kernels::SparseBlock sparse = block.sparse();
  for (Index i = 0; i < block.rows.count; ++i) {
    double* to = sums + group[i] * stride;
    const simd::Doubles own = simd::splat(factor[i]);
    for (Index j = 0; j < tile.columns; j += simd::lanes) {
      block.ahead.pace<2 * simd::bytes>(j / simd::lanes);
      simd::add_to(to + j, own * simd::load(tile.data + i * tile.stride + j));
    }
    if (!sparse.starts) continue;
    for (Index e = sparse.starts[i]; e < sparse.starts[i + 1]; ++e)
      to[tile.columns + sparse.terms[e]] += factor[i] * sparse.values[e];
  }
}

// Column g is the sum of factor[i] x_i over the rows with group[i] = g.
inline Matrix group_sums(Sweep& sweep, const Column& factor, const Column& group, Index groups) {
  const Layout& layout = sweep.layout;
  const Index stride = layout.vector_size;
  const Vector total =
      sweep.sum({}, groups * stride, 3 * layout.product_cost(), [&](Block& block, double* sums) {
        PerRow weight;
        Index codes[most_block_rows];
        factor.copy<double>(block.rows, weight);
        group.copy(block.rows, codes);
        add_by_group(block, block.pack(), weight, codes, sums, stride);
      });
  return total.reshaped(stride, groups).topRows(layout.terms);
}

}  // namespace fastlogit
