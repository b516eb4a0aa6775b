// Products of a block with several vectors at once. Each value that is loaded serves a few of them.
#pragma once

#include "fastlogit/kernels/sparse.hpp"

namespace fastlogit::kernels {

// `count` vectors, `stride` apart.
template <class T>
struct Several {
  T* data;
  Index count, stride;

  T* operator[](Index k) const { return data + k * stride; }
  Several from(Index k) const { return {(*this)[k], count - k, stride}; }
};

// Calls use(first, size) for groups of `Most` out of `count`, and then for one smaller group.
template <int Most, class Use>
FASTLOGIT_INLINE void in_groups(Index count, Use use, Index first = 0) {
  for (; first + Most <= count; first += Most) use(first, std::integral_constant<int, Most>{});
  if constexpr (Most > 1) in_groups<Most - 1>(count, use, first);
}

// z[k] = T b[k]
template <class Real>
void products(const Tile<Real> tile, const Several<const Real> b, const Several<double> z,
              Prefetch& ahead) {
  using V = simd::Of<Real>;
  constexpr int across = sizeof(V) / sizeof(Real);
  for (Index i = 0; i < tile.rows; i += simd::lanes) {
    const Real* x = tile.data + i * tile.stride;
    in_groups<3>(b.count, [&](Index k, auto size) FASTLOGIT_LAMBDA {
      constexpr int count = size();
      V dots[count][simd::lanes] = {};
      for (Index j = 0; j < tile.columns; j += across) {
        if (k == 0) ahead.pace<simd::lanes * simd::bytes>(j / across);
        V slope[count];
        FASTLOGIT_UNROLL
        for (int c = 0; c < count; ++c) slope[c] = simd::read<V>(b[k + c] + j);
        FASTLOGIT_UNROLL
        for (int row = 0; row < simd::lanes; ++row) {
          const V values = simd::read<V>(x + row * tile.stride + j);
          FASTLOGIT_UNROLL
          for (int c = 0; c < count; ++c) dots[c][row] += values * slope[c];
        }
      }
      FASTLOGIT_UNROLL
      for (int c = 0; c < count; ++c) {
        simd::Doubles wide[simd::lanes];
        FASTLOGIT_UNROLL
        for (int row = 0; row < simd::lanes; ++row) wide[row] = simd::folded(dots[c][row]);
        simd::store(z[k + c] + i, simd::sums(wide));
      }
    });
  }
}

// g[k] += T' r[k]
template <class Real>
void add_transposed(const Tile<Real> tile, const Several<Real> r, const Several<double> g,
                    Prefetch& ahead) {
  using V = simd::Of<Real>;
  constexpr int lanes = sizeof(V) / sizeof(Real);
  in_groups<3>((tile.columns + lanes - 1) / lanes, [&](Index vector, auto width) {
    const Index j = vector * lanes;
    in_groups<4>(r.count, [&](Index k, auto height) {
      constexpr int wide = decltype(width)::value, high = decltype(height)::value;
      V patch[high][wide] = {};
      for (Index i = 0; i < tile.rows; ++i) {
        if (k == 0) ahead.pace<4 * simd::bytes>(i);
        V across[wide];
        FASTLOGIT_UNROLL
        for (int w = 0; w < wide; ++w)
          across[w] = simd::read<V>(tile.data + i * tile.stride + j + w * lanes);
        FASTLOGIT_UNROLL
        for (int h = 0; h < high; ++h) {
          FASTLOGIT_UNROLL
          for (int w = 0; w < wide; ++w) patch[h][w] += r[k + h][i] * across[w];
        }
      }
      FASTLOGIT_UNROLL
      for (int h = 0; h < high; ++h) {
        FASTLOGIT_UNROLL
        for (int w = 0; w < wide; ++w) simd::add_to(g[k + h] + j + w * lanes, patch[h][w]);
      }
    });
  });
}

// z[k] += X b[k], but `by_term` holds one vector a term, with the k-th coefficients side by side.
inline void add_products(const SparseBlock block, const Several<const double> by_term,
                         const Several<double> z) {
  for (Index i = 0; i < block.rows; ++i) {
    for (Index k = 0; k < z.count; k += simd::lanes) {
      simd::Doubles sum{};
      for (Index e = block.starts[i], end = block.starts[i + 1]; e < end; ++e)
        sum += block.values[e] * simd::load(by_term[block.terms[e]] + k);
      for (int lane = 0; lane < simd::lanes && k + lane < z.count; ++lane)
        z[k + lane][i] += sum[lane];
    }
  }
}

// g[k] += X' r[k], laid out likewise.
inline void add_transposed(const SparseBlock block, const Several<double> r,
                           const Several<double> by_term) {
  for (Index i = 0; i < block.rows; ++i) {
    for (Index k = 0; k < r.count; k += simd::lanes) {
      simd::Doubles weight{};
      for (int lane = 0; lane < simd::lanes && k + lane < r.count; ++lane)
        weight[lane] = r[k + lane][i];
      for (Index e = block.starts[i], end = block.starts[i + 1]; e < end; ++e)
        simd::add_to(by_term[block.terms[e]] + k, block.values[e] * weight);
    }
  }
}

}  // namespace fastlogit::kernels
