// A threaded pass over the blocks of a design.
#pragma once

#include <memory>

#include "fastlogit/kernels/block.hpp"
#include "fastlogit/team.hpp"

namespace fastlogit {

// The blocks that a pass visits: one out of each run of `stride`, then those of the extra rows.
struct Sample {
  Index stride = 1;
  std::vector<Index> extra;

  // Which block of a run is taken. Scrambled, so that data with a period cannot fall in step.
  static Index choose(Index run, Index stride) {
    if (stride == 1) return run;
    const std::uint64_t mixed = std::uint64_t(run + 1) * 0x9e3779b97f4a7c15u;
    return run * stride + Index((mixed >> 40) % std::uint64_t(stride));
  }
};

inline void raise_to(std::atomic<double>& largest, double found) {
  for (double seen = largest; seen < found && !largest.compare_exchange_weak(seen, found);) {
  }
}

class Sweep {
 public:
  Sweep(const Design& design, const Scaling& scaling, Team& team,
        Passes passes = Passes::with_matrices)
      : layout(design, scaling, passes), team(team), members_(team.size()) {}

  Index blocks() const { return (layout.design.rows + layout.block_rows - 1) / layout.block_rows; }

  // Whether a block is among those of Sample{stride}.
  bool sampled(const Rows& rows, Index stride) const {
    const Index block = rows.first / layout.block_rows;
    return stride == 1 || Sample::choose(block / stride, stride) == block;
  }

  // The total of what visit(block, sums) adds to `size` sums. `row_cost` is in nanoseconds.
  template <class Visit>
  Vector sum(const Sample& sample, Index size, double row_cost, Visit visit) {
    const Index count =
        runs(sample) + (Index(sample.extra.size()) + layout.block_rows - 1) / layout.block_rows;
    return sum_tasks(count, size, row_cost * double(layout.block_rows),
                     [&](Index k, bool is_last, Block& block, double* sums, int) {
                       const Rows now = rows(sample, k),
                                  next = is_last ? Rows{} : rows(sample, k + 1);
                       if (now.count <= 0) return;
                       block.load(now, next.count > 0 ? next : Rows{});
                       visit(block, sums);
                     });
  }

  // The same for visit(task, is_last, block, sums, member), which loads its own rows. The tasks are
  // cut into chunks that depend only on the work, and chunks are added in order: any number of
  // threads gives the same bits.
  template <class Visit>
  Vector sum_tasks(Index count, Index size, double task_cost, Visit visit) {
    const Index chunks = chunk_count(count, task_cost, size);
    const Index between_checks = 1 + Index(1e6 / task_cost);
    Vector total = Vector::Zero(size);
    std::atomic<Index> turn{0};
    team.run(chunks, double(count) * task_cost, [&](Index chunk, int id) {
      if (!members_[id]) members_[id] = std::make_unique<Member>(layout);
      auto& [block, own] = *members_[id];
      if (chunk > 0) own.setZero(size);
      const Index first = chunk * count / chunks, last = (chunk + 1) * count / chunks;
      for (Index k = first, unchecked = 0; k < last; ++k) {
        if (++unchecked == between_checks && (unchecked = 0, !team.proceed(id))) return;
        visit(k, k + 1 == last, block, chunk > 0 ? own.data() : total.data(), id);
        while (block.ahead.step()) {
        }
      }
      if (size == 0) return;
      while (turn != chunk) {
        if (!team.proceed(id)) return;
        std::this_thread::yield();
      }
      if (chunk > 0) total += own;
      ++turn;
    });
    return total;
  }

  template <class Visit>
  void each(const Sample& sample, double row_cost, Visit visit) {
    sum(sample, 0, row_cost, [&](Block& block, double*) { visit(block); });
  }

  // The largest visit(block), or zero.
  template <class Visit>
  double maximum(const Sample& sample, double row_cost, Visit visit) {
    std::atomic<double> largest{0};
    each(sample, row_cost, [&](Block& block) { raise_to(largest, visit(block)); });
    return largest;
  }

  const Layout layout;
  Team& team;

 private:
  struct Member {
    explicit Member(const Layout& layout) : block(layout) {}
    Block block;
    Vector sums;
  };

  // A chunk is worth handing to a thread from about 20 microseconds, and must dwarf the cost of
  // adding its sums. Powers of two share out evenly.
  static Index chunk_count(Index blocks, double block_cost, Index size) {
    const double work = double(blocks) * block_cost;
    const double most = std::min(double(blocks), work / (2e4 + 10 * double(size)));
    Index chunks = 1;
    while (2 * double(chunks) <= most && (chunks < 16 || work > 1e6 * double(chunks))) chunks *= 2;
    return chunks;
  }

  Index runs(const Sample& sample) const { return (blocks() + sample.stride - 1) / sample.stride; }

  Rows rows(const Sample& sample, Index k) const {
    const Index size = layout.block_rows;
    if (k < runs(sample)) {
      const Index first = size * Sample::choose(k, sample.stride);
      return {first, std::min(size, layout.design.rows - first)};
    }
    const Index done = (k - runs(sample)) * size;
    return {0, std::min(size, Index(sample.extra.size()) - done), sample.extra.data() + done};
  }

  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace fastlogit
