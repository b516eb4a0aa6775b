// X B and X' R for several classes, whose coefficients come one class after another.
#pragma once

#include "fastlogit/kernels/block.hpp"
#include "fastlogit/kernels/several.hpp"

namespace fastlogit {

// One number for each class and each row of a block.
using ByClass = std::vector<PerRow>;

// How one number for each class and term lies in memory for the kernels: the dense terms class by
// class, and then the sparse ones term by term.
class ClassLayout {
 public:
  ClassLayout(const Layout& layout, Index classes)
      : classes(classes),
        dense_(layout.dense),
        sparse_(layout.design.sparse_terms),
        dense_stride_(round_up(dense_, 2 * simd::lanes)),
        sparse_stride_(round_up(classes, simd::lanes)) {}

  Index size() const { return round_up(classes * dense_stride_ + sparse_ * sparse_stride_, 8); }

  Vector slopes(const Vector& coef) const {
    Vector slopes = Vector::Zero(size());
    const auto by_class = Matrix::Map(coef.data(), dense_ + sparse_, classes);
    dense_part(slopes.data()) = by_class.topRows(dense_);
    sparse_part(slopes.data()) = by_class.bottomRows(sparse_).transpose();
    return slopes;
  }

  Vector vector(double* sums) const {
    Vector result(classes * (dense_ + sparse_));
    auto by_class = Matrix::Map(result.data(), dense_ + sparse_, classes);
    by_class.topRows(dense_) = dense_part(sums);
    by_class.bottomRows(sparse_) = sparse_part(sums).transpose();
    return result;
  }

  // The dense terms' slopes, for a tile of floats.
  Buffer<float> rounded(const Vector& slopes) const {
    return slopes.head(classes * dense_stride_).cast<float>();
  }

  // X B, from the block's packed dense terms.
  ByClass scores(Block& block, kernels::Tile<double> tile, const Vector& slopes) const {
    return scores(block, tile, slopes, slopes.data());
  }

  template <class Real>
  ByClass scores(Block& block, kernels::Tile<Real> tile, const Vector& slopes,
                 const Real* of_dense) const {
    ByClass z(classes);
    const Index first = classes > 1 && slopes.head(dense_).isZero(0);  // Skips a reference class.
    const kernels::Several<const Real> dense{of_dense, classes, dense_stride_};
    // Every few rows read all of the slopes, so those are taken a cacheful at a time.
    const Index at_once = round_up(1 + 96'000 / (dense_stride_ * Index{sizeof(Real)}), 3);
    for (Index k = first; k < classes; k += at_once) {
      const kernels::Several<const Real> some{dense[k], std::min(at_once, classes - k),
                                              dense_stride_};
      kernels::products(tile, some, several(z).from(k), block.ahead);
    }
    kernels::add_products(block.sparse(),
                          {slopes.data() + classes * dense_stride_, sparse_, sparse_stride_},
                          several(z));
    return z;
  }

  // sums += X' R
  template <class Real>
  void add_transposed(Block& block, kernels::Tile<Real> tile, ByClass& r, double* sums) const {
    add_transposed(tile, block.sparse(), r, sums, block.ahead);
  }

  // sums += X' W, and the same for the squares of X's entries. Repeated ones must have been summed.
  void add_moments(Block& block, ByClass& w, double* sums, double* squares) const {
    kernels::Tile<double> tile = block.pack();
    kernels::SparseBlock sparse = block.sparse();
    add_transposed(tile, sparse, w, sums, block.ahead);
    const Buffer<double> dense = Buffer<double>::Map(tile.data, tile.rows * tile.stride).square();
    tile.data = dense.data();
    const Index first = sparse.starts ? sparse.starts[0] : 0;
    std::vector<std::int64_t> starts(sparse.rows + 1);
    for (Index i = 1; i <= sparse.rows; ++i) starts[i] = sparse.starts[i] - first;
    const Buffer<double> entries =
        Buffer<double>::Map(sparse.values + first, starts.back()).square();
    add_transposed(tile, {{starts.data(), sparse.terms + first, entries.data()}, sparse.rows}, w,
                   squares, block.ahead);
  }

  const Index classes;

 private:
  using Part = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

  template <class Real>
  void add_transposed(kernels::Tile<Real> tile, const kernels::SparseBlock& sparse, ByClass& r,
                      double* sums, kernels::Prefetch& ahead) const {
    const kernels::Several<double> dense{sums, classes, dense_stride_};
    if constexpr (std::is_same_v<Real, float>) {
      Eigen::MatrixXf narrow = Part(r[0], tile.rows, classes, several(r).stride).cast<float>();
      kernels::add_transposed(tile, {narrow.data(), classes, tile.rows}, dense, ahead);
    } else {
      kernels::add_transposed(tile, several(r), dense, ahead);
    }
    kernels::add_transposed(sparse, several(r), {dense[classes], sparse_, sparse_stride_});
  }

  Part dense_part(double* all) const { return {all, dense_, classes, dense_stride_}; }
  Part sparse_part(double* all) const {
    return {all + classes * dense_stride_, classes, sparse_, sparse_stride_};
  }

  static kernels::Several<double> several(ByClass& z) {
    return {z[0], Index(z.size()), sizeof(PerRow) / sizeof(double)};
  }

  const Index dense_, sparse_, dense_stride_, sparse_stride_;
};

}  // namespace fastlogit
