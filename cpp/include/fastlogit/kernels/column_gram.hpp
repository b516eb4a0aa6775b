// The Gram matrix of a few columns, as dot products down the rows. Unlike the products across a
// row-major tile, these leave no lane empty, and the columns need no transposing.
#pragma once

#include "fastlogit/kernels/columns.hpp"

namespace fastlogit::kernels {

// A square of this many columns by as many fills the registers.
constexpr int square_side = simd::bytes == 64 ? 4 : 3;

// Columns `stride` apart, padded with zeros to whole vectors and whole squares.
template <class Real>
struct ColumnTile {
  const Real* data;
  Index rows, columns, stride;
};

// tile[j][i] = X[i][j] * row_factor[i] * column_factor[j]
template <class T, class Real>
void pack_columns(const ColumnBlock<T> block, const double* row_factor, const double* column_factor,
                  Real* __restrict tile, Index tile_stride) {
  block.in_groups([&](Index j, auto width, auto x) FASTLOGIT_LAMBDA {
    constexpr int count = width();
    for (Index i = 0; i < block.rows; i += simd::lanes) {
      const simd::Doubles factor = simd::load(row_factor + i);
      FASTLOGIT_UNROLL
      for (int k = 0; k < count; ++k)
        simd::store(tile + (j + k) * tile_stride + i, x(k, i) * column_factor[j + k] * factor);
    }
  });
}

template <bool Diagonal, class Real>
void add_square(const ColumnTile<Real> tile, Index top, Index left, double* gram, Index gram_stride,
                Prefetch& ahead) {
  using V = simd::Of<Real>;
  constexpr int side = square_side, cells = round_up(side * side, simd::lanes);
  V dots[cells] = {};
  const Real *down = tile.data + top * tile.stride, *across = tile.data + left * tile.stride;
  for (Index i = 0; i < tile.rows; i += sizeof(V) / sizeof(Real)) {
    ahead.pace<2 * simd::bytes>(i * Index{sizeof(Real)} / simd::bytes);
    V x[side];
    FASTLOGIT_UNROLL
    for (int w = 0; w < side; ++w) x[w] = simd::read<V>(across + w * tile.stride + i);
    FASTLOGIT_UNROLL
    for (int h = 0; h < side; ++h) {
      const V y = Diagonal ? x[h] : simd::read<V>(down + h * tile.stride + i);
      FASTLOGIT_UNROLL
      for (int w = 0; w < side; ++w)
        if (!Diagonal || w <= h) dots[h * side + w] += y * x[w];
    }
  }
  simd::Doubles wide[cells];
  double totals[cells];
  FASTLOGIT_UNROLL
  for (int k = 0; k < cells; ++k) wide[k] = simd::folded(dots[k]);
  FASTLOGIT_UNROLL
  for (int k = 0; k < cells; k += simd::lanes) simd::store(totals + k, simd::sums(wide + k));
  FASTLOGIT_UNROLL
  for (int h = 0; h < side; ++h) {
    FASTLOGIT_UNROLL
    for (int w = 0; w < side; ++w) gram[(top + h) * gram_stride + left + w] += totals[h * side + w];
  }
}

// Fills the lower triangle of the row-major `gram`, and adds zeros to a fringe around it.
template <class Real>
void add_gram(const ColumnTile<Real> tile, double* gram, Index gram_stride, Prefetch& ahead) {
  for (Index top = 0; top < tile.columns; top += square_side) {
    for (Index left = 0; left < top; left += square_side)
      add_square<false>(tile, top, left, gram, gram_stride, ahead);
    add_square<true>(tile, top, top, gram, gram_stride, ahead);
  }
}

}  // namespace fastlogit::kernels
