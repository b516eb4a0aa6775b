// The design as a solver reads it, many times over.
#pragma once

#include "fastlogit/data/design.hpp"

namespace fastlogit {

// Short rows leave vector lanes empty, so a narrow matrix that fits in cache is copied into
// columns. Any other design is left as it is.
class Rearranged {
 public:
  explicit Rearranged(const Design& source, Index most_columns = 20, Index most_values = 100'000)
      : design(source) {
    const RowMajor& matrix = source.matrix;
    if (matrix.columns > most_columns || matrix.columns * source.rows > most_values) return;
    copy_.resize(round_up(source.rows, 8), matrix.columns);
    for (Index first = 0; first < source.rows; first += 256)
      for (Index j = 0; j < matrix.columns; ++j)
        matrix.column(j).copy({first, std::min<Index>(256, source.rows - first)}, &copy_(first, j));
    design.matrix = {};
    design.columns.insert(design.columns.begin(), matrix.columns, {});
    for (Index j = 0; j < matrix.columns; ++j) design.columns[j].data = copy_.col(j).data();
  }

  Rearranged(const Rearranged&) = delete;

  Design design;

 private:
  Matrix copy_;
};

}  // namespace fastlogit
