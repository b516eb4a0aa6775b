// Borrowed views of the predictors. Coefficients follow the order of the parts: the intercept,
// the row-major matrix, the columns, then the sparse terms.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "fastlogit/data/column.hpp"

namespace fastlogit {

// float64 or float32 values, adjacent within a row.
struct RowMajor {
  const void* data = nullptr;
  Type type = Type::f64;
  Index columns = 0, stride = 0;

  Column column(Index j) const {
    const Index size = Column{data, type}.element_bytes();
    return {static_cast<const char*>(data) + j * size, type, stride};
  }
};

// One sparse entry a row: values[code] * multiplier, in the sparse term terms[code].
struct Factor {
  Column codes, multiplier;
  const std::int32_t* terms = nullptr;
  const double* values = nullptr;
  Index levels = 0;  // The length of `terms` and `values`.
};

// Compressed sparse rows. Entries may be unsorted or repeated.
struct Csr {
  const std::int64_t* starts = nullptr;
  const std::int32_t* terms = nullptr;
  const double* values = nullptr;
};

// A copy of some of those rows.
class OwnedCsr {
 public:
  Csr take(const Csr& csr, const Rows& rows) {
    starts.assign(1, 0), terms.clear(), values.clear();
    for (Index i = 0; i < rows.count; ++i) {
      const Index begin = csr.starts[rows[i]], end = csr.starts[rows[i] + 1];
      terms.insert(terms.end(), csr.terms + begin, csr.terms + end);
      values.insert(values.end(), csr.values + begin, csr.values + end);
      starts.push_back(Index(terms.size()));
    }
    return view();
  }

  Csr view() const { return {starts.data(), terms.data(), values.data()}; }

  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> terms;
  std::vector<double> values;
};

struct Design {
  Index rows = 0;
  RowMajor matrix;
  std::vector<Column> columns;
  Index sparse_terms = 0;  // Held as factors or as CSR, not both.
  std::vector<Factor> factors;
  Csr csr;

  Index first_column() const { return 1 + matrix.columns; }
  Index dense_terms() const { return first_column() + Index(columns.size()); }
  Index terms() const { return dense_terms() + sparse_terms; }

  Column dense_column(Index term) const {
    return term < first_column() ? matrix.column(term - 1) : columns[term - first_column()];
  }

  double entries_per_row() const {
    return csr.starts ? double(csr.starts[rows] - csr.starts[0]) / double(std::max<Index>(rows, 1))
                      : double(factors.size());
  }
};

// Kernels see each dense term as (x - centre) / scale, so neither a column's origin nor its units
// cost accuracy. Coefficients of those terms are said to be in standard coordinates.
struct Scaling {
  Vector centre, scale;

  static Scaling none(Index terms) { return {Vector::Zero(terms), Vector::Ones(terms)}; }
};

// The median of a few evenly spread rows and their median nonzero distance from it: an outlier
// moves neither, and flags and constant columns centre exactly.
inline Scaling probe_scaling(const Design& design, bool centred) {
  constexpr Index most = 15;
  const Index count = std::min(most, design.rows);
  Index picked[most];
  for (Index i = 0; i < count; ++i) picked[i] = (2 * i + 1) * design.rows / (2 * count);
  // By ranks, since so few values would have a sort spend its time on mispredicted branches.
  const auto median = [](double* first, double* last) {
    std::fill(last, first + round_up(most, 8), HUGE_VAL);
    double found = -HUGE_VAL;
    for (const double* x = first; x < last; ++x) {
      Index below = 0;
      for (Index k = 0; k < round_up(most, 8); ++k) below += first[k] < *x;
      found = std::max(found, below <= (last - first) / 2 ? *x : -HUGE_VAL);
    }
    return found;
  };
  Scaling scaling = Scaling::none(design.terms());
  for (Index term = 1; term < design.dense_terms(); ++term) {
    double x[round_up(most, 8)];
    design.dense_column(term).copy({0, count, picked}, x);
    double* end = std::remove_if(x, x + count, [](double v) { return !std::isfinite(v); });
    if (end == x) continue;
    const double centre = scaling.centre[term] = centred ? median(x, end) : 0;
    std::transform(x, end, x, [&](double v) { return std::abs(v - centre); });
    end = std::remove_if(x, end, [](double v) { return !std::isnormal(v); });
    if (end != x) scaling.scale[term] = median(x, end);
  }
  return scaling;
}

}  // namespace fastlogit
