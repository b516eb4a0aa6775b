// Products with a block of sparse rows.
#pragma once

#include "fastlogit/data/design.hpp"
#include "fastlogit/kernels/gram.hpp"

namespace fastlogit::kernels {

struct SparseBlock : Csr {
  Index rows;
};

// z += X b
inline void add_product(const SparseBlock block, const double* b, double* z, Prefetch&) {
  for (Index i = 0; i < block.rows; ++i) {
    const Index end = block.starts[i + 1];
    Index e = block.starts[i];
    double even = 0, odd = 0;
    for (; e + 1 < end; e += 2) {
      even += block.values[e] * b[block.terms[e]];
      odd += block.values[e + 1] * b[block.terms[e + 1]];
    }
    if (e < end) even += block.values[e] * b[block.terms[e]];
    z[i] += even + odd;
  }
}

// g += X' r
inline void add_transposed(const SparseBlock block, const double* r, double* g, Prefetch&) {
  for (Index i = 0; i < block.rows; ++i) {
    const double weight = r[i];
    for (Index e = block.starts[i], end = block.starts[i + 1]; e < end; ++e)
      g[block.terms[e]] += weight * block.values[e];
  }
}

// The sparse terms' rows of the Gram matrix, beside a tile of the dense terms. Their own square
// gets each product once, on either side of the diagonal: add its transpose to complete it.
template <class Real>
void add_gram(const SparseBlock block, const double* root_weight, const Tile<Real> dense,
              double* gram, Index gram_stride) {
  for (Index i = 0; i < block.rows; ++i) {
    const Real* dense_row = dense.data + i * dense.stride;
    const double root = root_weight[i];
    for (Index begin = block.starts[i], end = block.starts[i + 1], e = begin; e < end; ++e) {
      double* row = gram + (dense.columns + block.terms[e]) * gram_stride;
      const double value = root * block.values[e], weighted = root * value;
      for (Index j = 0; j < dense.columns; j += simd::lanes)
        simd::add_to(row + j, simd::load(dense_row + j) * value);
      row += round_up(dense.columns, 16);
      for (Index other = begin; other < e; ++other)
        row[block.terms[other]] += weighted * block.values[other];
      row[block.terms[e]] += 0.5 * value * value;
    }
  }
}

}  // namespace fastlogit::kernels
