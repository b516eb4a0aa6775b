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
        dense_stride_(round_up(dense_, 8)),
        sparse_stride_(round_up(classes, simd::lanes)) {}

  Index size() const { return classes * dense_stride_ + round_up(sparse_ * sparse_stride_, 8); }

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

  // X B, from the block's packed dense terms.
  ByClass scores(Block& block, kernels::Tile<double> tile, const Vector& slopes) const {
    ByClass z(classes);
    const Index first = classes > 1 && slopes.head(dense_).isZero(0);  // Skips a reference class.
    const kernels::Several<const double> dense{slopes.data(), classes, dense_stride_};
    kernels::products(tile, dense.from(first), several(z).from(first), block.ahead);
    kernels::add_products(block.sparse(), {dense[classes], sparse_, sparse_stride_}, several(z));
    return z;
  }

  // sums += X' R
  void add_transposed(Block& block, kernels::Tile<double> tile, ByClass& r, double* sums) const {
    const kernels::Several<double> dense{sums, classes, dense_stride_};
    kernels::add_transposed(tile, several(r), dense, block.ahead);
    kernels::add_transposed(block.sparse(), several(r), {dense[classes], sparse_, sparse_stride_});
  }

  const Index classes;

 private:
  using Part = Eigen::Map<Matrix, 0, Eigen::OuterStride<>>;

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
