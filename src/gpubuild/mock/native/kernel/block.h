// Runs the threads of one block as fibers, and switches only where a thread has to wait.
#pragma once

#include "sync.h"

namespace ptx {

struct Lane;
struct Warp;

// Something that lanes of a warp do together. It happens when all the live members ask for it.
struct Collective {
  // Sets the outcome of each lane that is present, and wakes it, now or later.
  void (*complete)(Block& block, Warp& warp, u32 present, const Collective& collective);
  u32 variant;
  u32 members;

  bool operator==(const Collective& other) const {
    return complete == other.complete && variant == other.variant && members == other.members;
  }
};

enum class State : u8 { kReady, kConverging, kInWarp, kAtBarrier, kExited };

struct Lane : Thread {
  Fiber fiber;
  State state;
  u32 site;  // Where it waits.
  Collective collective;
  u64 value;    // What it brings to the collective.
  u32 operand;  // A shuffle's source lane, or a barrier's thread count.
  Outcome outcome;
};

struct Warp {
  Lane* lanes;
  u32 live;
  u32 waiting;  // The lanes in a collective that is not yet complete.
};

struct Barrier {
  u32 expected_threads;
  u32 arrived_warps;
  u32 waiting;  // A bit for each warp that has arrived and not gone on.
  u32 voters;
  u32 ayes;
  const Lane* first;  // The first to wait at an aligned instruction for the whole block.
};

// Concludes the strict checks of the current block.
void finish_checks(Grid& grid);

class Block {
 public:
  Block(Grid& grid, Lane* lanes, u32 count) : grid_(grid), lanes_(lanes), count_(count) {}

  // Runs the block at `grid.ctaid`, until it ends, the kernel stops, or it gives way.
  void run();
  void resume();
  bool has_ended() const { return live_warps_ == 0; }
  Grid& grid() const { return grid_; }

  Warp& warp_of(const Thread& thread) { return warps_[thread.warp]; }
  PTX_INLINE Outcome join(Lane& lane, u32 site, Collective collective);
  void wake(Warp& warp, u32 lanes);
  void arrive(Warp& warp, u32 present, u32 barrier, bool wait);
  void rejoin(const Thread& thread, u32 site, u32 visits, bool waited);
  void yield(Lane& lane, u32 site);
  [[noreturn]] void exit(Lane& lane);

 private:
  static void start(void* lane);
  void try_to_complete(Warp& warp, const Collective& collective);
  void try_to_release(Barrier& barrier);
  PTX_INLINE void suspend(Lane& lane);
  void check_convergence(const Warp& warp, u32 present, u32 barrier);
  void order_by_barrier(u32 barrier);
  [[noreturn]] void report_deadlock() const;

  Grid& grid_;
  Lane* const lanes_;
  const u32 count_;
  Warp warps_[kMaxThreads / kWarpSize];
  Barrier barriers_[kBarriers];
  u32 live_warps_;
  u64 serial_;
  u32 syncthreads_passed_;
  u32 last_syncthreads_;  // Its site.
  // The lanes that are ready, as a ring.
  Lane* ready_[kMaxThreads];
  u32 front_;
  u32 back_;
  u32 wakes_;
};

PTX_INLINE void Block::suspend(Lane& lane) {
  if (front_ == back_) {
    if (live_warps_ != 0) report_deadlock();
    gpubuild_switch_fiber(nullptr, &lane.fiber, &grid_.host);
  }
  Lane* next = ready_[front_++ % kMaxThreads];
  // A block's stacks do not all fit in the nearest cache, so fetch one whose turn is coming.
  constexpr u32 kLookAhead = 2;
  if (back_ - front_ > kLookAhead) {
    const u8* stack =
        static_cast<u8*>(ready_[(front_ + kLookAhead) % kMaxThreads]->fiber.stack_pointer);
    for (u32 line = 0; line < 3; ++line) __builtin_prefetch(stack + 64 * line);
  }
  if (next != &lane) gpubuild_switch_fiber(next, &lane.fiber, &next->fiber);
}

PTX_INLINE Outcome Block::join(Lane& lane, u32 site, Collective collective) {
  if (!(collective.members >> lane.lane & 1)) {
    stop(lane, site, MOCK_TRAP, "lane %u is not in the mask 0x%08x of its own warp operation",
         lane.lane, collective.members);
  }
  Warp& warp = warp_of(lane);
  lane.state = State::kInWarp;
  lane.site = site;
  lane.collective = collective;
  warp.waiting |= 1u << lane.lane;
  if (!(collective.members & warp.live & ~warp.waiting)) try_to_complete(warp, lane.collective);
  suspend(lane);
  return lane.outcome;
}

}  // namespace ptx
