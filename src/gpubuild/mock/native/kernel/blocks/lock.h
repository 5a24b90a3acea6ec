// Keeps the cores of one launch apart.
#pragma once

#include <sched.h>

#include "thread.h"

namespace ptx {

class Lock {
 public:
  // A kernel that stops does not unwind, so the grid remembers the one lock that it holds.
  void take(Grid& grid) {
    for (u32 tries = 0; __atomic_exchange_n(&is_held_, true, __ATOMIC_ACQUIRE);) {
      while (__atomic_load_n(&is_held_, __ATOMIC_RELAXED)) {
        if (++tries > kTriesBeforeYielding) sched_yield();
      }
    }
    grid.held_lock = this;
  }

  static void release(Grid& grid) {
    if (!grid.held_lock) return;
    __atomic_store_n(&grid.held_lock->is_held_, false, __ATOMIC_RELEASE);
    grid.held_lock = nullptr;
  }

 private:
  static constexpr u32 kTriesBeforeYielding = 2000;

  bool is_held_ = false;
};

}  // namespace ptx
