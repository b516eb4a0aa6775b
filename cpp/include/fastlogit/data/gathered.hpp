// Some of a design's rows, copied into a design of their own. It reuses its memory.
#pragma once

#include "fastlogit/data/design.hpp"

namespace fastlogit {

class Gathered {
 public:
  void take(const Design& source, const Index* picked, Index count) {
    const Index dense = source.dense_terms() - 1;
    stride_ = round_up(count, 8), used_ = 0, rows_ = {0, count, picked};
    // With room for a response.
    const Index room = stride_ * (dense + 2 * Index(source.factors.size()) + 3);
    if (values_.size() < room) values_.resize(room);
    design.rows = count, design.sparse_terms = source.sparse_terms;
    design.columns.resize(dense);
    for (Index first = 0; first < count; first += 256)  // So that a row is fetched once.
      for (Index j = 0; j < dense; ++j)
        source.dense_column(1 + j).copy({0, std::min<Index>(256, count - first), picked + first},
                                        &values_[j * stride_ + first]);
    for (Column& column : design.columns) column = {&values_[stride_ * used_++]};
    design.factors = source.factors;
    for (Factor& factor : design.factors)
      factor.codes = beside(factor.codes), factor.multiplier = beside(factor.multiplier);
    if (source.csr.starts) design.csr = entries_.take(source.csr, rows_);
  }

  // The same rows of another column, for up to three columns.
  Column beside(const Column& column) {
    if (!column) return {};
    double* to = &values_[stride_ * used_++];
    column.copy(rows_, to);
    return {to};
  }

  Design design;

 private:
  Rows rows_;
  Index stride_ = 0, used_ = 0;
  Vector values_;
  OwnedCsr entries_;
};

}  // namespace fastlogit
