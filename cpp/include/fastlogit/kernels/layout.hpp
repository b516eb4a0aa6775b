// The sizes that a pass over a design works with.
#pragma once

#include "fastlogit/data/design.hpp"

namespace fastlogit {

constexpr Index most_block_rows = 256;
constexpr Index long_row = 512;  // Columns. Beyond this, few rows fit in the first-level cache.

// Work on a matrix of terms by terms needs many rows at a time. Work on vectors does not.
enum class Passes { with_matrices, with_vectors };

// How a design's sums lie in memory while kernels add to them, and the way to and from standard
// coordinates. Kernels centre; scaling is cheaper on the coefficients.
class Layout {
 public:
  Layout(const Design& design, const Scaling& scaling, Passes passes)
      : design(design),
        terms(design.terms()),
        dense(design.dense_terms()),
        vector_size(round_up(terms + simd::lanes, 8)),
        gram_stride(round_up(dense, 16) + round_up(design.sparse_terms, 8)),
        gram_size(gram_stride * (terms + 8)),
        block_rows(choose_block_rows(design, passes)),
        cached(design.rows * dense < 500000),
        few_columns(terms == 1 + Index(design.columns.size()) && terms <= 64),
        centre(padded(scaling.centre)),
        inverse_scale(padded(scaling.scale.cwiseInverse())) {}

  Vector slopes(const Eigen::Ref<const Vector>& coef) const {
    return padded(coef).cwiseProduct(inverse_scale);
  }

  Vector vector(const double* sums) const {
    return Vector::Map(sums, terms).cwiseProduct(inverse_scale.head(terms));
  }

  Matrix gram(const double* sums) const {
    const Index sparse = design.sparse_terms;
    const auto upper = Matrix::Map(sums, gram_stride, terms);
    const auto square = upper.block(round_up(dense, 16), dense, sparse, sparse);
    Matrix gram(terms, terms);
    gram.topRows(dense) = upper.topRows(dense);
    gram.leftCols(dense).triangularView<Eigen::StrictlyLower>() = upper.topRows(dense).transpose();
    gram.bottomRightCorner(sparse, sparse) = square + square.transpose();
    return gram;
  }

  // Rough costs of a row, in nanoseconds, for dividing the work.
  double product_cost() const { return 1.5 + 0.12 * double(dense) + design.entries_per_row(); }
  double gram_cost() const {
    const double entries = design.entries_per_row();
    return 2 + double(dense) * (0.25 + 0.012 * double(dense) + 0.1 * entries) +
           0.3 * entries * entries;
  }

  const Design& design;
  const Index terms, dense, vector_size, gram_stride, gram_size, block_rows;
  const bool cached;       // Whether the whole design stays in cache.
  const bool few_columns;  // Whether it is nothing but a few separate columns.
  const Vector centre, inverse_scale;

 private:
  // A block and the next one should fit in the second-level cache. Separate columns want longer
  // blocks all the same, since memory is slow in short runs.
  static Index choose_block_rows(const Design& design, Passes passes) {
    if (passes == Passes::with_vectors && design.matrix.columns > long_row) return 8;
    if (passes == Passes::with_vectors && Index(design.columns.size()) > long_row)
      return std::clamp<Index>(design.rows / 32 * 8, 32,
                               most_block_rows);  // Four, for the threads.
    const Index width = design.matrix.columns + Index(design.columns.size()) / 4;
    return width <= 64 ? most_block_rows : width <= 256 ? 128 : 64;
  }

  Vector padded(const Eigen::Ref<const Vector>& values) const {
    Vector result = Vector::Zero(vector_size);
    result.head(terms) = values;
    return result;
  }
};

}  // namespace fastlogit
