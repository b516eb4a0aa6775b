// One thread's view of a cache-sized block of rows. It hides how the design is stored: models ask
// only for X b, X' r and X' W X.
#pragma once

#include <tuple>

#include "fastlogit/kernels/column_gram.hpp"
#include "fastlogit/kernels/layout.hpp"
#include "fastlogit/kernels/row_major.hpp"
#include "fastlogit/kernels/sparse.hpp"

namespace fastlogit {

// One number for each row of a block.
struct alignas(64) PerRow {
  double values[most_block_rows + 8];  // An odd length keeps several off the same cache sets.

  operator double*() { return values; }
};

class Block {
 public:
  explicit Block(const Layout& layout)
      : layout_(layout),
        design_(layout.design),
        single_columns_(std::all_of(design_.columns.begin(), design_.columns.end(),
                                    [](const Column& c) { return c.type == Type::f32; })) {}

  void load(const Rows& now, const Rows& next) {
    rows = now;
    ahead.clear();
    plan_prefetch(next);
    if (design_.matrix.columns && design_.matrix.type == Type::f32) load_matrix<float>();
    if (design_.matrix.columns && design_.matrix.type == Type::f64) load_matrix<double>();
    single_columns_ ? load_columns<float>() : load_columns<double>();
    if (design_.csr.starts) load_csr();
    if (!design_.factors.empty()) load_factors();
  }

  // z = X b, with b from Layout::slopes.
  void product(const double* b, double* z) {
    std::fill_n(z, rows.padded(), b[0]);
    each_part([&](auto part, Index first) { kernels::add_product(part, b + first, z, ahead); });
  }

  // g += X' r, for Layout::vector.
  void add_transposed(const double* r, double* g) {
    simd::Doubles total{};
    for (Index i = 0; i < rows.padded(); i += simd::lanes) total += simd::load(r + i);
    g[0] += simd::sum(total);
    each_part([&](auto part, Index first) { kernels::add_transposed(part, r, g + first, ahead); });
  }

  // gram += X' diag(weight) X, for Layout::gram, with products formed in precision Real.
  template <class Real>
  void add_gram(const double* weight, double* gram) {
    PerRow root;
    Buffer<double>::Map(root, rows.padded()) = Buffer<double>::Map(weight, rows.padded()).sqrt();
    if (layout_.few_columns)
      return kernels::add_gram(pack_columns<Real>(root), gram, layout_.gram_stride, ahead);
    const kernels::Tile<Real> tile = pack<Real>(root);
    kernels::add_gram(tile, gram, layout_.gram_stride, ahead);
    if (sparse_.starts) kernels::add_gram(sparse_, root, tile, gram, layout_.gram_stride);
  }

  // The dense terms in standard coordinates, the intercept first, each row times its factor.
  template <class Real>
  kernels::Tile<Real> pack(const double* factor) {
    // An odd number of cache lines a row keeps the tile's columns from sharing cache sets.
    constexpr Index line = 64 / sizeof(Real);
    const Index stride = (round_up(layout_.dense + simd::lanes - 1, line) / line | 1) * line;
    Buffer<Real>& tile = dense<Real>().tile;
    if (tile.size() == 0) tile.setZero(stride * layout_.block_rows);
    for (Index i = 0; i < rows.padded(); ++i) tile[i * stride] = Real(factor[i]);
    each_dense_part([&](auto part, Index first) {
      kernels::pack(part, factor, layout_.inverse_scale.data() + first, &tile[first], stride);
    });
    return {tile.data(), rows.padded(), layout_.dense, stride};
  }

  template <class Real = double>
  kernels::Tile<Real> pack() {
    PerRow ones;
    std::fill_n(ones.values, most_block_rows, 1.0);
    return pack<Real>(ones);
  }

  const kernels::SparseBlock& sparse() const { return sparse_; }

  Rows rows;
  kernels::Prefetch ahead;

 private:
  // The dense values that are read as T, with room for those that cannot be read in place.
  template <class T>
  struct Dense {
    const T* matrix = nullptr;
    Index matrix_stride = 0;
    std::vector<const T*> columns;
    Buffer<T> matrix_copy, column_copies, tile, column_tile;
  };

  template <class T>
  Dense<T>& dense() {
    return std::get<Dense<T>>(dense_);
  }

  // Calls use(part, first_term) for each part of the design that has terms.
  template <class Use>
  void each_part(Use use) {
    each_dense_part(use);
    if (sparse_.starts) use(sparse_, layout_.dense);
  }

  template <class Use>
  void each_dense_part(Use use) {
    const double* centre = layout_.centre.data();
    const Index first = design_.first_column();
    const auto matrix = [&](const auto& loaded) {
      if (loaded.matrix)
        kernels::RowBlock<std::decay_t<decltype(*loaded.matrix)>>{
            loaded.matrix, rows.padded(), first - 1, loaded.matrix_stride, centre + 1}
            .specialised([&](auto part) { use(part, 1); });
    };
    matrix(dense<float>()), matrix(dense<double>());
    with_columns(use);
  }

  template <class Use>
  void with_columns(Use use) {
    const Index first = design_.first_column();
    const auto columns = [&](const auto& loaded) {
      if (const Index count = Index(loaded.columns.size()))
        use(
            kernels::ColumnBlock<std::decay_t<decltype(*loaded.matrix)>>{
                loaded.columns.data(), rows.padded(), count, layout_.centre.data() + first},
            first);
    };
    columns(dense<float>()), columns(dense<double>());
  }

  // As `pack`, for a design of columns alone.
  template <class Real>
  kernels::ColumnTile<Real> pack_columns(const double* factor) {
    constexpr Index stride = most_block_rows + 64 / sizeof(Real);
    const Index count = rows.padded(), terms = layout_.terms;
    Buffer<Real>& tile = dense<Real>().column_tile;
    if (tile.size() == 0) tile.setZero(stride * round_up(terms, kernels::square_side));
    std::copy_n(factor, count, tile.data());
    with_columns([&](auto part, Index) {
      kernels::pack_columns(part, factor, &layout_.inverse_scale[1], &tile[stride], stride);
    });
    for (Index j = 0; count % 16 && j < terms; ++j) std::fill_n(&tile[j * stride + count], 8, 0);
    return {tile.data(), count, terms, stride};
  }

  void plan_prefetch(const Rows& next) {
    if (layout_.cached) return;
    if (const RowMajor& matrix = design_.matrix; matrix.columns) {
      const Column first = matrix.column(0);
      const Index bytes = matrix.columns * first.element_bytes();
      if (!next.picked && matrix.stride == matrix.columns)
        ahead.add_in_quarters(first.address(next.first), next.count * bytes);
      else
        for (Index i = 0; i < next.count; ++i) ahead.add(first.address(next[i]), bytes);
    }
    const auto add = [&](const Column& column, const Rows& wanted) {
      if (column.stride == 1 && !wanted.picked)
        ahead.add(column.address(wanted.first), wanted.count * column.element_bytes());
    };
    const Index count = Index(design_.columns.size());
    if (count <= long_row) {
      for (const Column& column : design_.columns) add(column, next);
      return;
    }
    // The next block would not stay in cache, so it runs a few columns ahead through this one,
    // twice.
    for (Index j = 8; j < 2 * count; ++j) add(design_.columns[j < count ? j : j - count], rows);
    ahead.hurry();
  }

  // Kernels read past the end of a row, so the last rows of the matrix are copied.
  template <class T>
  void load_matrix() {
    const RowMajor& matrix = design_.matrix;
    const T* data = static_cast<const T*>(matrix.data);
    Dense<T>& loaded = dense<T>();
    if (!rows.picked && matrix.stride > 0 &&
        rows.first + rows.padded() + simd::lanes <= design_.rows) {
      loaded.matrix = data + rows.first * matrix.stride;
      loaded.matrix_stride = matrix.stride;
      return;
    }
    Buffer<T>& copy = loaded.matrix_copy;
    loaded.matrix_stride = round_up(matrix.columns, simd::lanes);
    if (copy.size() == 0) copy.setZero(loaded.matrix_stride * layout_.block_rows);
    loaded.matrix = copy.data();
    const Rows before = std::exchange(copied_, rows);
    if (!rows.picked && !before.picked && before.first == rows.first && before.count == rows.count)
      return;
    for (Index i = 0; i < rows.count; ++i)
      std::copy_n(data + rows[i] * matrix.stride, matrix.columns, &copy[i * loaded.matrix_stride]);
  }

  template <class T>
  void load_columns() {
    Dense<T>& loaded = dense<T>();
    const Index count = Index(design_.columns.size()), stride = layout_.block_rows + 16;
    loaded.columns.resize(count);
    loaded.column_copies.resize(count * stride);
    for (Index j = 0; j < count; ++j)
      loaded.columns[j] = design_.columns[j].read(rows, &loaded.column_copies[j * stride]);
  }

  void load_csr() {
    const Csr& csr = design_.csr;
    sparse_ = {rows.picked ? entries_.take(csr, rows)
                           : Csr{csr.starts + rows.first, csr.terms, csr.values},
               rows.count};
  }

  void load_factors() {
    const Index width = Index(design_.factors.size());
    auto& [starts, terms, values] = entries_;
    if (starts.empty()) {
      for (Index i = 0; i <= layout_.block_rows; ++i) starts.push_back(i * width);
      terms.resize(starts.back()), values.resize(starts.back());
    }
    std::int32_t codes[most_block_rows];
    PerRow scratch;
    for (Index f = 0; f < width; ++f) {
      const Factor factor = design_.factors[f];
      factor.codes.copy(rows, codes);
      for (Index i = 0, count = rows.count; i < count; ++i) {
        terms[i * width + f] = factor.terms[codes[i]];
        values[i * width + f] = factor.values[codes[i]];
      }
      if (!factor.multiplier) continue;
      const double* multiplier = factor.multiplier.read(rows, scratch.values);
      for (Index i = 0; i < rows.count; ++i) values[i * width + f] *= multiplier[i];
    }
    sparse_ = {entries_.view(), rows.count};
  }

  const Layout& layout_;
  const Design& design_;
  const bool single_columns_;
  std::tuple<Dense<float>, Dense<double>> dense_;
  Rows copied_;  // The rows in `matrix_copy`, which the next pass may want again.
  kernels::SparseBlock sparse_{};
  OwnedCsr entries_;
};

}  // namespace fastlogit
