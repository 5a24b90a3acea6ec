// Instructions in which a thread waits for others. They need `Program::threads_interact`.
#pragma once

#include "thread.h"

namespace ptx {

struct Outcome {
  u32 value;
  bool flag;
};

// Named as in PTX.
enum class Shuffle { up, down, bfly, idx };
enum class Vote { all, any, uni, ballot };
enum class Match { any, all };
enum class Reduce { add, min, max, bit_and, bit_or, bit_xor };
enum class Tally { popc, all, any };

void sync_warp(Thread& thread, u32 site, u32 members);
Outcome shuffle(Thread& thread, u32 site, Shuffle mode, u32 value, u32 lane, u32 limits,
                u32 members);
u32 vote(Thread& thread, u32 site, Vote mode, bool value, u32 members);
Outcome match(Thread& thread, u32 site, Match mode, u64 value, u32 members);
u32 reduce(Thread& thread, u32 site, Reduce operation, s64 value, u32 members);
u32 active_mask(Thread& thread, u32 site);

constexpr u32 kWholeBlock = 0;

void sync_barrier(Thread& thread, u32 site, u32 barrier, u32 threads);
void arrive_at_barrier(Thread& thread, u32 site, u32 barrier, u32 threads);
u32 tally_at_barrier(Thread& thread, u32 site, Tally tally, u32 barrier, u32 threads, bool value);

// Goes where the paths around some barriers meet. `waited` says whether this path had one.
void rejoin(Thread& thread, u32 site, u32 visits, bool waited);

[[noreturn]] void exit_thread(Thread& thread);

// Lets the block's other threads run.
void yield(Thread& thread, u32 site);

// Goes with each instruction that a thread may repeat while it waits for another.
PTX_INLINE void poll(Thread& thread, u32 site) {
  constexpr u32 kPollsPerTurn = 32;
  if (++thread.polls % kPollsPerTurn == 0) yield(thread, site);
}

}  // namespace ptx
