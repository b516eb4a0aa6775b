// Asks for the next block while this one is worked on. Requests are spread over the arithmetic,
// since a burst of them stalls the core just as the loads themselves would.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit::kernels {

// It follows four ranges at a time, because memory serves several streams faster than one.
class Prefetch {
 public:
  void clear() {
    groups_.clear();
    now_.bytes = at_ = next_ = ranges_ = 0;
    hurried_ = false;
  }

  void add(const void* begin, Index bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(begin);
    if (ranges_ % 4 == 0) groups_.push_back({{address, address, address, address}, 0});
    groups_.back().starts[ranges_++ % 4] = address;
    groups_.back().bytes = std::max(groups_.back().bytes, std::size_t(bytes));
  }

  void add_in_quarters(const void* begin, Index bytes) {
    const Index quarter = round_up(bytes, 256) / 4;
    for (Index at = 0; at < bytes; at += quarter)
      add(static_cast<const char*>(begin) + at, quarter);
  }

  // Requests four cache lines, or returns false when none is left.
  FASTLOGIT_INLINE bool step() {
    if (at_ >= now_.bytes) {
      if (next_ == groups_.size()) return false;
      now_ = groups_[next_++], at_ = 0;
    }
    FASTLOGIT_UNROLL
    for (const std::uintptr_t start : now_.starts)
      __builtin_prefetch(reinterpret_cast<const void*>(start + at_), 0, 2);
    at_ += 64;
    return true;
  }

  // Paces the requests: one step for each 512 bytes that a kernel consumes. A fused pass reads
  // its block twice and so covers the next one.
  template <int Consumed>
  FASTLOGIT_INLINE void pace(Index turn) {
    constexpr int turns = Consumed < 512 ? 512 / Consumed : 1;
    if (turn % turns == 0 && step() && hurried_) step();
  }

  // Doubles the pace, for a pass that reads its block once.
  void hurry() { hurried_ = true; }

 private:
  struct Group {
    std::array<std::uintptr_t, 4> starts;
    std::size_t bytes;
  };

  std::vector<Group> groups_;
  Group now_{};
  std::size_t ranges_ = 0, next_ = 0, at_ = 0;
  bool hurried_ = false;
};

}  // namespace fastlogit::kernels
