// The Gram matrix T'T of a packed row-major tile, in float32 or float64, added to float64 sums.
#pragma once

#include <algorithm>
#include <type_traits>

#include "fastlogit/kernels/prefetch.hpp"

namespace fastlogit::kernels {

// Rows are padded with zeros to a multiple of 16 columns.
template <class Real>
struct Tile {
  const Real* data;
  Index rows, columns, stride;
};

// One Height x Width-vector patch of the Gram matrix, held in registers over all the rows.
template <int Height, int Width, class Real>
void add_patch(const Tile<Real> tile, Index top, Index left, double* gram, Index gram_stride,
               Prefetch& ahead) {
  using V = simd::Of<Real>;
  constexpr int lanes = sizeof(V) / sizeof(Real);
  V patch[Height][Width] = {};
  const Real* row = tile.data;
  for (Index i = 0; i < tile.rows; i += 8) {
    ahead.step();
    for (const Real* end = row + 8 * tile.stride; row != end; row += tile.stride) {
      V across[Width];
      FASTLOGIT_UNROLL
      for (int w = 0; w < Width; ++w) across[w] = simd::read<V>(row + left + w * lanes);
      FASTLOGIT_UNROLL
      for (int h = 0; h < Height; ++h) {
        const V down = simd::broadcast<V>(row[top + h]);
        FASTLOGIT_UNROLL
        for (int w = 0; w < Width; ++w) patch[h][w] += down * across[w];
      }
    }
  }
  FASTLOGIT_UNROLL
  for (int h = 0; h < Height; ++h) {
    FASTLOGIT_UNROLL
    for (int w = 0; w < Width; ++w)
      simd::add_to(gram + (top + h) * gram_stride + left + w * lanes, patch[h][w]);
  }
}

// Fills the lower triangle of the row-major `gram`, and a fringe above it that callers ignore.
template <class Real>
void add_gram(const Tile<Real> tile, double* gram, Index gram_stride, Prefetch& ahead) {
  constexpr Index lanes = simd::bytes / sizeof(Real);
  constexpr int tall =
      simd::bytes == 64 ? 8 : 4;  // With three vectors across, fills the registers.
  const auto strip = [&](auto height, Index top, Index left) {
    const Index needed = std::min(top + height(), tile.columns) - left;
    const auto add = needed > 2 * lanes ? add_patch<height(), 3, Real>
                     : needed > lanes   ? add_patch<height(), 2, Real>
                                        : add_patch<height(), 1, Real>;
    add(tile, top, left, gram, gram_stride, ahead);
  };
  for (Index left = 0; left < tile.columns; left += 3 * lanes) {
    Index top = left / 4 * 4;
    if (lanes == 8 && tall == 4 &&
        tile.columns - top > 4) {  // Four sums would leave the units idle.
      add_patch<8, 1, Real>(tile, top, left, gram, gram_stride, ahead);
      top += 8;
    }
    for (; tile.columns - top > 4; top += tall)
      strip(std::integral_constant<int, tall>{}, top, left);
    if (top < tile.columns) strip(std::integral_constant<int, 4>{}, top, left);
  }
}

}  // namespace fastlogit::kernels
