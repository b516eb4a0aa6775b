// Products with a block of separate columns, four columns at a time.
#pragma once

#include <type_traits>

#include "fastlogit/kernels/prefetch.hpp"

namespace fastlogit::kernels {

template <class T>
struct ColumnBlock {
  const T* const* data;
  Index rows, columns;
  const double* centre;

  // Calls use(j, width, x) for each group of columns, where x(k, i) gives the centred values of
  // column j + k from row i on.
  template <class Use>
  FASTLOGIT_INLINE void in_groups(Use use) const {
    const auto group = [&](Index j, auto width) FASTLOGIT_LAMBDA {
      constexpr int count = width();
      const T* column[count];
      simd::Doubles c[count];
      FASTLOGIT_UNROLL
      for (int k = 0; k < count; ++k) column[k] = data[j + k], c[k] = simd::splat(centre[j + k]);
      use(j, width,
          [&](int k, Index i) FASTLOGIT_LAMBDA { return simd::load(column[k] + i) - c[k]; });
    };
    Index j = 0;
    for (; j + 4 <= columns; j += 4) group(j, std::integral_constant<int, 4>{});
    if (j + 2 <= columns) group(j, std::integral_constant<int, 2>{}), j += 2;
    if (j < columns) group(j, std::integral_constant<int, 1>{});
  }
};

// z += X b
template <class T>
void add_product(const ColumnBlock<T> block, const double* b, double* z, Prefetch& ahead) {
  block.in_groups([&](Index j, auto width, auto x) FASTLOGIT_LAMBDA {
    constexpr int count = width();
    simd::Doubles slope[count];
    FASTLOGIT_UNROLL
    for (int k = 0; k < count; ++k) slope[k] = simd::splat(b[j + k]);
    for (Index first = 0; first < block.rows; first += 8) {
      ahead.pace<count * 8 * sizeof(T)>(first / 8);
      FASTLOGIT_UNROLL
      for (int lane = 0; lane < 8; lane += simd::lanes) {
        simd::Doubles sum = simd::load(z + first + lane);
        FASTLOGIT_UNROLL
        for (int k = 0; k < count; ++k) sum += x(k, first + lane) * slope[k];
        simd::store(z + first + lane, sum);
      }
    }
  });
}

// g += X' r
template <class T>
void add_transposed(const ColumnBlock<T> block, const double* r, double* g, Prefetch& ahead) {
  block.in_groups([&](Index j, auto width, auto x) FASTLOGIT_LAMBDA {
    constexpr int count = width();
    // Where eight rows are two vectors, each has sums of its own, to keep both adders busy.
    constexpr int halves = simd::lanes < 8 ? 2 : 1, rows = halves * simd::lanes;
    simd::Doubles dots[halves][count] = {};
    for (Index i = 0; i < block.rows; i += rows) {
      ahead.pace<count * rows * sizeof(T)>(i / rows);
      FASTLOGIT_UNROLL
      for (int half = 0; half < halves; ++half) {
        const simd::Doubles weight = simd::load(r + i + half * simd::lanes);
        FASTLOGIT_UNROLL
        for (int k = 0; k < count; ++k) dots[half][k] += x(k, i + half * simd::lanes) * weight;
      }
    }
    FASTLOGIT_UNROLL
    for (int k = 0; k < count; ++k)
      g[j + k] += simd::sum(halves > 1 ? dots[0][k] + dots[halves - 1][k] : dots[0][k]);
  });
}

// tile[i][j] = X[i][j] * row_factor[i] * column_factor[j]
template <class T, class Real>
void pack(const ColumnBlock<T> block, const double* row_factor, const double* column_factor,
          Real* tile, Index tile_stride) {
  for (Index j = 0; j < block.columns; j += simd::lanes) {
    const Index width = block.columns - j;
    for (Index i = 0; i < block.rows; i += simd::lanes) {
      const simd::Doubles factor = simd::load(row_factor + i);
      simd::Doubles square[simd::lanes];
      FASTLOGIT_UNROLL
      for (int k = 0; k < simd::lanes; ++k)
        square[k] = k < width ? (simd::load(block.data[j + k] + i) - block.centre[j + k]) *
                                    column_factor[j + k] * factor
                              : simd::Doubles{};
      simd::transpose(square);
      FASTLOGIT_UNROLL
      for (int k = 0; k < simd::lanes; ++k)
        simd::store(tile + (i + k) * tile_stride + j, square[k]);
    }
  }
}

}  // namespace fastlogit::kernels
