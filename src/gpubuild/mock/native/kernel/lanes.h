// Threads that wait for each other. Each runs until it pauses, and block.h decides who goes next.
//
// The translator splits most such kernels at their pauses. The kernel's function then returns at
// each, and a loop calls it for one lane after another. In the others, each thread is a fiber.
#pragma once

#include "thread.h"

namespace ptx {

enum class Why : u8 {
  kExit,
  kSyncthreads,
  kCollective,  // The lane has said which.
  kActiveMask,
  kYield,
};

// Why and where a thread has paused, in one word. `part` is where a split kernel goes on.
enum class Pause : u64 {};

constexpr Pause pause_for(Why why, u32 site, u32 part = 0) {
  return Pause(u64(site) << 35 | u64(why) << 32 | part);
}
constexpr Why reason_of(Pause pause) { return Why(u64(pause) >> 32 & 7); }
constexpr u32 site_of(Pause pause) { return u64(pause) >> 35; }
constexpr Pause kExited = pause_for(Why::kExit, 0);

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

struct Outcome {
  u32 value;
  bool flag;
};

struct Lane : Thread {
  Pause pause;
  Collective collective;
  u64 value;    // What it brings to the collective.
  u32 operand;  // A shuffle's source lane, or a barrier's thread count.
  Outcome outcome;
  Fiber fiber;

  u32 site() const { return site_of(pause); }
};

PTX_INLINE Outcome& outcome_for(Thread& thread) { return static_cast<Lane&>(thread).outcome; }

// Runs some lanes of a warp to their next pauses, and says whether those are all the same.
template <class Kept, Pause (*kKernel)(Thread&, Kept&, u32)>
bool run_each_lane(Lane* lanes, void* kept, u32 which) {
  u64 in_any = 0, in_all = ~u64(0);
  do {
    const u32 index = __builtin_ctz(which);
    Lane& lane = lanes[index];
    const Pause pause = kKernel(lane, static_cast<Kept*>(kept)[index], u32(lane.pause));
    lane.pause = pause;
    in_any |= u64(pause);
    in_all &= u64(pause);
  } while (which &= which - 1);
  return in_any == in_all;
}

// These are for fibers.
void suspend(Thread& thread, Pause pause);
[[noreturn]] void exit_thread(Thread& thread);

PTX_INLINE bool has_polled_enough(Thread& thread) {
  constexpr u32 kPollsPerTurn = 32;
  return ++thread.polls % kPollsPerTurn == 0;
}

}  // namespace ptx
