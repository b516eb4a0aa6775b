// Asks for the next block while this one is worked on. Requests are spread over the arithmetic,
// since a burst of them stalls the core just as the loads themselves would.
#pragma once

#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit::kernels {

class Prefetch {
 public:
  void clear() {
    ranges_.clear();
    next_ = 0;
    at_ = end_ = 0;
    hurried_ = false;
  }

  void add(const void* begin, Index bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(begin);
    ranges_.push_back({address, address + std::uintptr_t(bytes)});
  }

  // Requests four cache lines, or returns false when none is left.
  FASTLOGIT_INLINE bool step() {
    if (at_ >= end_) {
      if (next_ == ranges_.size()) return false;
      at_ = ranges_[next_].first;
      end_ = ranges_[next_++].second;
    }
    FASTLOGIT_UNROLL
    for (int line = 0; line < 4; ++line)
      __builtin_prefetch(reinterpret_cast<const void*>(at_ + 64 * line), 0, 2);
    at_ += 256;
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
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> ranges_;
  std::size_t next_ = 0;
  std::uintptr_t at_ = 0, end_ = 0;
  bool hurried_ = false;
};

}  // namespace fastlogit::kernels
