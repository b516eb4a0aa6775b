// Products with a block of a row-major matrix, eight rows at a time.
#pragma once

#include "fastlogit/kernels/prefetch.hpp"

namespace fastlogit::kernels {

// Every row may be read up to a whole vector past its end; those lanes are masked out. A narrow
// block has its count of vectors a row as a constant, so that the loop across them unrolls.
template <class T, int Vectors = 0>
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
    for (; Vectors ? j < (Vectors - 1) * simd::lanes : j + simd::lanes <= columns;
         j += simd::lanes) {
      const simd::Doubles c = simd::load(centre + j);
      use(j, [&](int row) FASTLOGIT_LAMBDA { return centred(c, row); });
    }
    if (Vectors || j < columns) {
      const simd::Doubles c = simd::load(centre + j);
      use(j, [&](int row) FASTLOGIT_LAMBDA { return simd::keep(centred(c, row), tail); });
    }
  }

  simd::Bits tail() const { return simd::first_lanes((columns - 1) % simd::lanes + 1); }

  // Narrow rows leave some of their prefetching to the pointwise work, which takes as long.
  FASTLOGIT_INLINE void pace(Prefetch& ahead, Index j) const {
    if (!Vectors || Vectors == 1 || j > 0)
      ahead.pace<8 * simd::lanes * sizeof(T)>((j - (Vectors > 1) * simd::lanes) / simd::lanes);
  }

  template <int Tried = 1, class Use>
  void specialised(Use use) const {
    if constexpr (Tried > 4)
      use(*this);
    else if (columns <= Tried * simd::lanes)
      use(RowBlock<T, Tried>{data, rows, columns, stride, centre});
    else
      specialised<Tried + 1>(use);
  }
};

// z += X b
template <class T, int Vectors>
void add_product(const RowBlock<T, Vectors> block, const double* b, double* __restrict z,
                 Prefetch& ahead) {
  const simd::Bits tail = block.tail();
  for (Index i = 0; i < block.rows; i += 8) {
    simd::Doubles dots[8] = {};
    block.across(block.data + i * block.stride, tail, [&](Index j, auto x) FASTLOGIT_LAMBDA {
      block.pace(ahead, j);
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
template <class T, int Vectors>
void add_transposed(const RowBlock<T, Vectors> block, const double* r, double* __restrict g,
                    Prefetch& ahead) {
  const simd::Bits tail = block.tail();
  for (Index i = 0; i < block.rows; i += 8) {
    simd::Doubles weight[8];
    FASTLOGIT_UNROLL
    for (int row = 0; row < 8; ++row) weight[row] = simd::splat(r[i + row]);
    block.across(block.data + i * block.stride, tail, [&](Index j, auto x) FASTLOGIT_LAMBDA {
      block.pace(ahead, j);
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
template <class T, int Vectors, class Real>
void pack(const RowBlock<T, Vectors> block, const double* row_factor, const double* column_factor,
          Real* __restrict tile, Index tile_stride) {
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
