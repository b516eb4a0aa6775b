// A threaded pass over sets of adjacent rows, which never cuts a set in two.
#pragma once

#include <deque>

#include "fastlogit/kernels/sweep.hpp"

namespace fastlogit {

// Set k has the rows from starts[k] up to starts[k + 1].
struct Sets {
  const Index* starts = nullptr;
  Index count = 0;
};

// One thread's view of as many whole sets as fit in a block, or of one that is larger.
class Span {
 public:
  // Calls use(set, at, count) for each, where `at` counts rows from the span's first.
  template <class Use>
  FASTLOGIT_INLINE void each_set(Use use) const {
    const Index *starts = starts_, first = rows.first;
    for (Index set = first_set_, last = last_set_; set < last; ++set)
      use(set, starts[set] - first, starts[set + 1] - starts[set]);
  }

  // Calls use(block, at) for each block of its rows.
  template <class Use>
  void each_block(Use use) {
    for (Index at = 0; at < rows.count; at += layout_->block_rows) {
      const Rows now{rows.first + at, std::min(layout_->block_rows, rows.count - at)};
      if (std::exchange(loaded_, at) != at) block_->load(now, next_);
      use(*block_, at);
    }
  }

  // Every term of its rows, the sparse ones too, in standard coordinates.
  kernels::Tile<double> terms() {
    const Index count = layout_->terms, stride = round_up(count, 8);
    const bool one_tile = count == layout_->dense && rows.count <= layout_->block_rows;
    kernels::Tile<double> all{nullptr, rows.count, count, stride};
    double* copy = one_tile ? nullptr : scratch(terms_slot, stride);
    each_block([&](Block& block, Index at) {
      const kernels::Tile<double> tile = block.pack();
      const kernels::SparseBlock sparse = block.sparse();
      all = one_tile ? tile : kernels::Tile<double>{copy, rows.count, count, stride};
      for (Index i = 0; !one_tile && i < block.rows.count; ++i) {
        double* row = copy + (at + i) * stride;
        std::fill(std::copy_n(tile.data + i * tile.stride, tile.columns, row), row + stride, 0.0);
        if (!sparse.starts) continue;
        for (Index e = sparse.starts[i]; e < sparse.starts[i + 1]; ++e)
          row[tile.columns + sparse.terms[e]] += sparse.values[e];
      }
    });
    return all;
  }

  // Room for `width` numbers a row, padding included. Each slot keeps its memory for the pass.
  template <class T = double>
  T* scratch(std::size_t slot, Index width = 1) {
    auto& slots = std::get<std::deque<Buffer<T>>>(slots_);
    if (slots.size() <= slot) slots.resize(slot + 1);
    if (slots[slot].size() < rows.padded() * width)
      slots[slot].setZero(std::max(rows.padded(), layout_->block_rows) * width);
    return slots[slot].data();
  }

  Rows rows;
  Index number = 0;
  int member = 0;  // Of the team.

 private:
  friend class Spans;
  static constexpr std::size_t terms_slot = 8;

  const Layout* layout_ = nullptr;
  const Index* starts_ = nullptr;
  Block* block_ = nullptr;
  Index first_set_ = 0, last_set_ = 0, loaded_ = -1;
  Rows next_;
  std::tuple<std::deque<Buffer<float>>, std::deque<Buffer<double>>> slots_;
};

class Spans {
 public:
  Spans(Sweep& sweep, Sets sets) : sets(sets), sweep_(sweep), members_(sweep.team.size()) {
    for (Index set = 1; set < sets.count; ++set)
      if (sets.starts[set + 1] - sets.starts[firsts_.back()] > sweep.layout.block_rows)
        firsts_.push_back(set);
    firsts_.push_back(sets.count);
  }

  // As `Sweep::sum`, with visit(span, sums) for one span in `stride`.
  template <class Visit>
  Vector sum(Index stride, Index size, double row_cost, Visit visit) {
    const Index count = Index(firsts_.size()) - 1;
    const double cost = row_cost * double(sweep_.layout.design.rows) / double(count);
    const auto rows = [&](Index k) -> Rows {
      if (k >= count) return {};
      return {sets.starts[firsts_[k]], sets.starts[firsts_[k + 1]] - sets.starts[firsts_[k]]};
    };
    return sweep_.sum_tasks(
        (count + stride - 1) / stride, size, cost,
        [&](Index task, bool, Block& block, double* sums, int member) {
          const Index k = Sample::choose(task, stride);
          if (k >= count) return;
          Span& span = members_[member];
          span.layout_ = &sweep_.layout, span.starts_ = sets.starts, span.block_ = &block;
          span.first_set_ = firsts_[k], span.last_set_ = firsts_[k + 1], span.loaded_ = -1;
          span.rows = rows(k), span.number = k, span.member = member;
          span.next_ = rows(Sample::choose(task + 1, stride));
          if (span.next_.count > most_block_rows || span.rows.count > most_block_rows)
            span.next_ = {};
          visit(span, sums);
        });
  }

  template <class Visit>
  double maximum(Index stride, double row_cost, Visit visit) {
    std::atomic<double> largest{0};
    sum(stride, 0, row_cost, [&](Span& span, double*) { raise_to(largest, visit(span)); });
    return largest;
  }

  const Sets sets;

 private:
  Sweep& sweep_;
  std::vector<Index> firsts_{0};  // Each span's first set.
  std::vector<Span> members_;
};

// The Gram matrix of rows that a pass writes one by one, with every term dense.
template <class Real>
class RowGram {
 public:
  static Index stride(Index terms) { return round_up(terms, 16); }
  static Index size(Index terms) { return stride(terms) * (terms + 8); }

  static Matrix matrix(const double* sums, Index terms) {
    return Matrix::Map(sums, stride(terms), terms).topRows(terms).selfadjointView<Eigen::Upper>();
  }

  RowGram(Span& span, std::size_t slot, Index terms)
      : terms_(terms), stride_(stride(terms)), rows_(span.scratch<Real>(slot, stride_)) {}

  Real* next_row() { return rows_ + stride_ * count_++; }

  void add_to(double* sums) {
    while (count_ % 8) std::fill_n(next_row(), stride_, 0);
    kernels::Prefetch none;
    for (Index at = 0; at < count_; at += most_block_rows) {
      const Index rows = std::min(most_block_rows, count_ - at);
      kernels::add_gram(kernels::Tile<Real>{rows_ + at * stride_, rows, terms_, stride_}, sums,
                        stride_, none);
    }
  }

 private:
  const Index terms_, stride_;
  Real* const rows_;
  Index count_ = 0;
};

}  // namespace fastlogit
