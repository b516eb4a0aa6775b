// Products with a block of a row-major matrix, eight rows at a time.
#pragma once

#include "fastlogit/kernels/prefetch.hpp"

namespace fastlogit::kernels {

// Every row may be read up to a whole vector past its end; those lanes are masked out.
template <class T>
struct RowBlock {
  const T* data;
  Index rows, columns, stride;
  const double* centre;

  // Calls use(j, x) for each vector of columns, where x(row) gives that row's centred values.
  template <class Use>
  FASTLOGIT_INLINE void across(const T* first_row, simd::Bits tail, Use use) const {
    Index j = 0;
    const auto centred = [&](simd::Doubles c, int row) FASTLOGIT_LAMBDA {
      return simd::load(first_row + row * stride + j) - c;
    };
    for (; j + simd::lanes <= columns; j += simd::lanes) {
      const simd::Doubles c = simd::load(centre + j);
      use(j, [&](int row) FASTLOGIT_LAMBDA { return centred(c, row); });
    }
    if (j < columns) {
      const simd::Doubles c = simd::load(centre + j);
      use(j, [&](int row) FASTLOGIT_LAMBDA { return simd::keep(centred(c, row), tail); });
    }
  }

  simd::Bits tail() const { return simd::first_lanes(columns % simd::lanes); }
};

// z += X b
template <class T>
void add_product(const RowBlock<T> block, const double* b, double* z, Prefetch& ahead) {
  const simd::Bits tail = block.tail();
  for (Index i = 0; i < block.rows; i += 8) {
    simd::Doubles dots[8] = {};
    block.across(block.data + i * block.stride, tail, [&](Index j, auto x) FASTLOGIT_LAMBDA {
      ahead.pace<8 * simd::lanes * sizeof(T)>(j / simd::lanes);
      const simd::Doubles slope = simd::load(b + j);
      FASTLOGIT_UNROLL
      for (int row = 0; row < 8; ++row) dots[row] += x(row) * slope;
    });
    FASTLOGIT_UNROLL
    for (int row = 0; row < 8; row += simd::lanes)
      simd::add_to(z + i + row, simd::sums(dots + row));
  }
}

// g += X' r
template <class T>
void add_transposed(const RowBlock<T> block, const double* r, double* g, Prefetch& ahead) {
  const simd::Bits tail = block.tail();
  for (Index i = 0; i < block.rows; i += 8) {
    simd::Doubles weight[8];
    FASTLOGIT_UNROLL
    for (int row = 0; row < 8; ++row) weight[row] = simd::splat(r[i + row]);
    block.across(block.data + i * block.stride, tail, [&](Index j, auto x) FASTLOGIT_LAMBDA {
      ahead.pace<8 * simd::lanes * sizeof(T)>(j / simd::lanes);
      simd::Doubles even = x(0) * weight[0], odd = x(1) * weight[1];
      FASTLOGIT_UNROLL
      for (int row = 2; row < 8; row += 2) {
        even += x(row) * weight[row];
        odd += x(row + 1) * weight[row + 1];
      }
      simd::add_to(g + j, even + odd);
    });
  }
}

// tile[i][j] = X[i][j] * row_factor[i] * column_factor[j]
template <class T, class Real>
void pack(const RowBlock<T> block, const double* row_factor, const double* column_factor,
          Real* tile, Index tile_stride) {
  const simd::Bits tail = block.tail();
  for (Index i = 0; i < block.rows; i += 4) {
    block.across(block.data + i * block.stride, tail, [&](Index j, auto x) FASTLOGIT_LAMBDA {
      const simd::Doubles factor = simd::load(column_factor + j);
      FASTLOGIT_UNROLL
      for (int row = 0; row < 4; ++row)
        simd::store(tile + (i + row) * tile_stride + j, x(row) * factor * row_factor[i + row]);
    });
  }
}

}  // namespace fastlogit::kernels
