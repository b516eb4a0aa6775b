// The perceptron rule. Each row sees the updates of all rows before it, so it runs on one thread.
#pragma once

#include "fastlogit/kernels/sweep.hpp"

namespace fastlogit {

// One epoch over the rows, in the given order or, without one, as stored. On a mistake (a row on
// the boundary is one) the coefficients move by `rate` times the row, towards its label. Returns
// the number of mistakes, or -1 on meeting log-odds that are not finite. The sweep has no scaling.
inline Index perceptron_epoch(Sweep& sweep, const Column& y, const Index* order, double rate,
                              bool intercept, Vector& coef) {
  const Layout& layout = sweep.layout;
  const Index rows = layout.design.rows, width = round_up(layout.dense, simd::lanes);
  const auto rows_from = [&](Index first) {
    const Index count = std::clamp<Index>(rows - first, 0, layout.block_rows);
    return order ? Rows{0, count, order + std::min(first, rows)} : Rows{first, count};
  };
  Block block(layout);
  Vector slopes = layout.slopes(coef);
  double *const b = slopes.data(), *const sparse_b = b + layout.dense;
  PerRow label;
  Index mistakes = 0;
  for (Index first = 0; first < rows && sweep.team.proceed(0); first += layout.block_rows) {
    block.load(rows_from(first), rows_from(first + layout.block_rows));
    y.copy<double>(block.rows, label);
    const kernels::Tile<double> tile = block.pack();
    const kernels::SparseBlock sparse = block.sparse();
    for (Index i = 0; i < block.rows.count; ++i) {
      const double* x = tile.data + i * tile.stride;
      const Index begin = sparse.starts ? sparse.starts[i] : 0;
      const Index end = sparse.starts ? sparse.starts[i + 1] : 0;
      simd::Doubles dot{};
      for (Index j = 0; j < width; j += simd::lanes) {
        block.ahead.pace<2 * simd::bytes>(j / simd::lanes);
        dot += simd::load(x + j) * simd::load(b + j);
      }
      double z = simd::sum(dot);
      for (Index e = begin; e < end; ++e) z += sparse.values[e] * sparse_b[sparse.terms[e]];
      if (!std::isfinite(z)) return -1;
      const double move = rate * (2 * label[i] - 1);
      if ((2 * label[i] - 1) * z > 0) continue;
      ++mistakes;
      for (Index j = 0; j < width; j += simd::lanes) simd::add_to(b + j, simd::load(x + j) * move);
      for (Index e = begin; e < end; ++e) sparse_b[sparse.terms[e]] += sparse.values[e] * move;
      if (!intercept) b[0] = 0;
    }
  }
  coef = slopes.head(layout.terms);
  return mistakes;
}

}  // namespace fastlogit
