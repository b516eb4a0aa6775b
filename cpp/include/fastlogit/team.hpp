// The threads of one call. They start on first use and end with the call, so nothing outlives it:
// there is no global pool to deadlock after a fork or to share between callers.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "fastlogit/math/simd.hpp"

namespace fastlogit {

using Clock = std::chrono::steady_clock;

class Team {
 public:
  // `check` runs on the calling thread about every 50 ms, and may throw to abandon the work.
  explicit Team(int size, std::function<void()> check = {})
      : size_(std::max(size, 1)), check_(std::move(check)) {}

  ~Team() {
    if (helpers_.empty()) return;
    announce([&] { closing_ = true; });
    spin_until([&] { return left_ == int(helpers_.size()); }, std::chrono::microseconds(60));
    announce([&] {
      for (std::size_t k = 0; k < helpers_.size(); ++k)
        if (!gone_[k]) move(helpers_[k], true);
    });
    for (std::thread& helper : helpers_) helper.join();
  }

  int size() const { return size_; }

  // Calls task(index, member) for each index below `count`. Tasks start in order, and member 0 is
  // the caller. Threads start once `cost`, in nanoseconds, has added up to more than they take to.
  void run(Index count, double cost, const std::function<void(Index, int)>& task) {
    if ((spent_ += cost) < 1.5e5 || count < 2 || size_ == 1) {
      for (Index index = 0; index < count && proceed(0); ++index) task(index, 0);
      return;
    }
    gone_.resize(size_);
    for (int member = int(helpers_.size()) + 1; member < std::min<Index>(size_, count); ++member)
      move(helpers_.emplace_back([this, member] { serve(member); }), false);
    announce([&] { task_ = &task, count_ = count, next_ = 0; });
    work(0);
    wait([&] { return busy_ == 0; }, [&] { task_ = nullptr; });
    if (failure_) std::rethrow_exception(failure_);
  }

  // Long tasks call this now and then, and return early if it is false.
  bool proceed(int member) {
    if (member == 0 && check_ && Clock::now() > next_check_) {
      check_();
      next_check_ = Clock::now() + check_interval;
    }
    return !failed_;
  }

 private:
  static constexpr std::chrono::milliseconds check_interval{50};

  // Moves a helper to this thread's CPU, or off it, and then frees it again. Linux would leave a
  // new one waiting behind its parent for milliseconds in a virtual machine, and one that has only
  // to end waiting behind a spinning BLAS thread.
  static void move([[maybe_unused]] std::thread& helper, [[maybe_unused]] bool here) {
#if defined(__GLIBC__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t wanted = allowed;
    CPU_CLR(sched_getcpu(), &wanted);
    if (here) CPU_XOR(&wanted, &wanted, &allowed);
    pthread_setaffinity_np(helper.native_handle(), sizeof wanted, &wanted);
    pthread_setaffinity_np(helper.native_handle(), sizeof allowed, &allowed);
#endif
  }

  void serve(int member) {
    for (bool closing = false;;) {
      wait([&] { return closing_ || next_ < count_; }, [&] { closing = closing_, ++busy_; });
      if (closing) return announce([&] { gone_[member - 1] = true, ++left_; });
      work(member);
      announce([&] { --busy_; });
    }
  }

  void work(int member) {
    try {
      for (Index index; (index = next_++) < count_;)
        if (proceed(member)) (*task_)(index, member);
    } catch (...) {
      announce([&] {
        if (!failure_) failure_ = std::current_exception();
        failed_ = true, next_ = count_.load();
      });
    }
  }

  template <class Change>
  void announce(Change change) {
    std::lock_guard<std::mutex> lock(mutex_);
    change();
    changed_.notify_all();
  }

  template <class Ready>
  static void spin_until(Ready ready, std::chrono::microseconds patience) {
    for (const auto end = Clock::now() + patience; !ready() && Clock::now() < end;)
      std::this_thread::yield();
  }

  // Spins before it sleeps: waking a thread takes longer than the gap between two passes.
  template <class Ready, class Then>
  void wait(Ready ready, Then then) {
    spin_until(ready, std::chrono::microseconds(300));
    std::unique_lock<std::mutex> lock(mutex_);
    changed_.wait(lock, ready);
    then();
  }

  int size_;
  double spent_ = 0;
  std::function<void()> check_;
  Clock::time_point next_check_ = Clock::now() + check_interval;
  std::vector<std::thread> helpers_;
  std::vector<bool> gone_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void(Index, int)>* task_ = nullptr;
  std::atomic<Index> count_{0}, next_{0};
  std::atomic<int> busy_{0}, left_{0};
  std::atomic<bool> closing_{false}, failed_{false};
  std::exception_ptr failure_;
};

}  // namespace fastlogit
