// The Hessian's action and diagonal, for data too wide to hold the Hessian itself.
#pragma once

#include "fastlogit/model/softmax.hpp"

namespace fastlogit {

// X' diag(curvature) X v in one pass: each block is used for both products while it is in cache.
inline Vector hessian_product(Sweep& sweep, const Column& curvature, const Vector& v) {
  const Layout& layout = sweep.layout;
  const Vector slopes = layout.slopes(v);
  const Vector total =
      sweep.sum({}, layout.vector_size, 2 * layout.product_cost(), [&](Block& block, double* sums) {
        PerRow z, weight;
        block.product(slopes.data(), z);
        curvature.copy<double>(block.rows, weight);
        for (Index i = 0; i < block.rows.padded(); ++i) z[i] *= weight[i];
        block.add_transposed(z, sums);
      });
  return layout.vector(total.data());
}

// The same for several classes, from the rows' probabilities, stored row by row.
inline Vector softmax_product(Sweep& sweep, const double* probabilities, const Column& weights,
                              const Vector& v) {
  const Layout& layout = sweep.layout;
  const Index classes = v.size() / layout.terms;
  const ClassLayout by_class(layout, classes);
  const Vector slopes = by_class.slopes(v);
  const double cost = 2 * double(classes) * layout.product_cost();
  Vector total = sweep.sum({}, by_class.size(), cost, [&](Block& block, double* sums) {
    const kernels::Tile<double> tile = block.pack();
    ByClass z = by_class.scores(block, tile, slopes);
    PerRow weight;
    row_weights(weights, block.rows, weight);
    for (Index i = 0; i < block.rows.padded(); ++i) {
      const double* p = probabilities + block.rows[std::min(i, block.rows.count - 1)] * classes;
      double mean = 0;
      for (Index k = 0; k < classes; ++k) mean += p[k] * z[k][i];
      for (Index k = 0; k < classes; ++k) z[k][i] = weight[i] * p[k] * (z[k][i] - mean);
    }
    by_class.add_transposed(block, tile, z, sums);
  });
  return by_class.vector(total.data());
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

}  // namespace fastlogit
