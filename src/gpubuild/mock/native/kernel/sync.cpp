#include "sync.h"

#include "block.h"
#include "unwritten.h"

namespace ptx {
namespace {

constexpr u32 kAllLanes = ~0u;

PTX_INLINE Outcome take_part(Thread& thread, u32 site, Collective collective, u64 value = 0,
                             u32 operand = 0) {
  Lane& lane = static_cast<Lane&>(thread);
  lane.value = value;
  lane.operand = operand;
  return thread.grid->block->join(lane, site, collective);
}

void tell_all(Block& block, Warp& warp, u32 present, Outcome outcome) {
  for_each_bit(present, [&](u32 lane) { warp.lanes[lane].outcome = outcome; });
  block.wake(warp, present);
}

u32 lanes_holding(const Warp& warp, u32 present, u64 value) {
  u32 holders = 0;
  for_each_bit(present, [&](u32 lane) { holders |= u32(warp.lanes[lane].value == value) << lane; });
  return holders;
}

void complete_sync(Block& block, Warp& warp, u32 present, const Collective&) {
  block.wake(warp, present);
}

void shuffle_taints(Unwritten& unwritten, Warp& warp, u32 present) {
  for_each_bit(present, [&](u32 lane) { unwritten.send(warp.lanes[lane], warp.lanes[lane].site); });
  for_each_bit(present, [&](u32 index) {
    Lane& lane = warp.lanes[index];
    unwritten.receive(lane, lane.site, lane.operand, present >> lane.operand & 1);
  });
}

void complete_shuffle(Block& block, Warp& warp, u32 present, const Collective&) {
  // What an absent lane sends is undefined. All ones is a NaN in every format, so a use of it
  // shows.
  constexpr u32 kUndefined = ~0u;
  u32 sources = 0;
  for_each_bit(present, [&](u32 lane) {
    const u32 source = warp.lanes[lane].operand;
    sources |= 1u << source;
    warp.lanes[lane].outcome.value = present >> source & 1 ? warp.lanes[source].value : kUndefined;
  });
  const Grid& grid = block.grid();
  if (grid.unwritten->has_taints() || (sources & ~present && grid.launch->strict)) {
    shuffle_taints(*grid.unwritten, warp, present);
  }
  block.wake(warp, present);
}

void complete_vote(Block& block, Warp& warp, u32 present, const Collective&) {
  const u32 ayes = lanes_holding(warp, present, true);
  tell_all(block, warp, present, {ayes, ayes == present});
}

void complete_match(Block& block, Warp& warp, u32 present, const Collective&) {
  for_each_bit(present, [&](u32 lane) {
    const u32 peers = lanes_holding(warp, present, warp.lanes[lane].value);
    warp.lanes[lane].outcome = {peers, peers == present};
  });
  block.wake(warp, present);
}

s64 combine(Reduce operation, s64 a, s64 b) {
  switch (operation) {
    case Reduce::add:
      return a + b;
    case Reduce::min:
      return a < b ? a : b;
    case Reduce::max:
      return a > b ? a : b;
    case Reduce::bit_and:
      return a & b;
    case Reduce::bit_or:
      return a | b;
    case Reduce::bit_xor:
      return a ^ b;
  }
  __builtin_unreachable();
}

void complete_reduce(Block& block, Warp& warp, u32 present, const Collective& collective) {
  s64 total = warp.lanes[__builtin_ctz(present)].value;
  for_each_bit(present & (present - 1), [&](u32 lane) {
    total = combine(Reduce(collective.variant), total, warp.lanes[lane].value);
  });
  tell_all(block, warp, present, {u32(total), false});
}

template <bool kWait>
void complete_arrival(Block& block, Warp& warp, u32 present, const Collective& collective) {
  block.arrive(warp, present, collective.variant, kWait);
}

template <bool kWait>
PTX_INLINE Outcome reach_barrier(Thread& thread, u32 site, u32 barrier, u32 threads, bool value) {
  if (barrier >= kBarriers || threads % kWarpSize != 0 || (!kWait && threads == kWholeBlock)) {
    stop(thread, site, MOCK_TRAP,
         "barrier %u for %u threads: barriers are numbered 0 to 15 and count whole warps", barrier,
         threads);
  }
  return take_part(thread, site, {complete_arrival<kWait>, barrier, kAllLanes}, value, threads);
}

}  // namespace

void sync_warp(Thread& thread, u32 site, u32 members) {
  take_part(thread, site, {complete_sync, 0, members});
}

Outcome shuffle(Thread& thread, u32 site, Shuffle mode, u32 value, u32 lane, u32 limits,
                u32 members) {
  lane %= kWarpSize;
  const u32 segment_mask = limits >> 8 & 31;
  const u32 segment = thread.lane & segment_mask;
  const s32 bound = segment | (limits & 31 & ~segment_mask);
  const s32 source = mode == Shuffle::up     ? thread.lane - lane
                     : mode == Shuffle::down ? thread.lane + lane
                     : mode == Shuffle::bfly ? thread.lane ^ lane
                                             : segment | (lane & ~segment_mask);
  const bool in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  const Collective collective{complete_shuffle, u32(mode), members};
  return {take_part(thread, site, collective, value, in_range ? source : thread.lane).value,
          in_range};
}

u32 vote(Thread& thread, u32 site, Vote mode, bool value, u32 members) {
  const auto [ayes, unanimous] =
      take_part(thread, site, {complete_vote, u32(mode), members}, value);
  if (mode == Vote::ballot) return ayes;
  return mode == Vote::any ? ayes != 0 : unanimous || (mode == Vote::uni && ayes == 0);
}

Outcome match(Thread& thread, u32 site, Match mode, u64 value, u32 members) {
  const Outcome peers = take_part(thread, site, {complete_match, u32(mode), members}, value);
  return mode == Match::any || peers.flag ? peers : Outcome{0, false};
}

u32 reduce(Thread& thread, u32 site, Reduce operation, s64 value, u32 members) {
  return take_part(thread, site, {complete_reduce, u32(operation), members}, value).value;
}

// The active lanes are those that get here while the rest of the warp waits elsewhere. Lanes at an
// earlier activemask go first, so that a warp that divided comes together again.
u32 active_mask(Thread& thread, u32 site) {
  constexpr u32 kMaxTurns = 64;  // A lane that spins never settles anywhere.
  Lane& self = static_cast<Lane&>(thread);
  Block& block = *thread.grid->block;
  Warp& warp = block.warp_of(self);
  self.state = State::kConverging;
  self.site = site;
  for (u32 turn = 0; self.state == State::kConverging; ++turn) {
    u32 here = 0;
    bool more_may_come = false;
    for_each_bit(warp.live, [&](u32 index) {
      const Lane& lane = warp.lanes[index];
      const bool converging = lane.state == State::kConverging;
      here |= u32(converging && lane.site == site) << index;
      more_may_come |= lane.state == State::kReady || (converging && lane.site < site);
    });
    if (!more_may_come || turn == kMaxTurns) {
      for_each_bit(here, [&](u32 index) {
        warp.lanes[index].outcome.value = here;
        warp.lanes[index].state = State::kReady;
      });
    } else {
      block.yield(self, site);
    }
  }
  return self.outcome.value;
}

void sync_barrier(Thread& thread, u32 site, u32 barrier, u32 threads) {
  reach_barrier<true>(thread, site, barrier, threads, false);
}

void arrive_at_barrier(Thread& thread, u32 site, u32 barrier, u32 threads) {
  reach_barrier<false>(thread, site, barrier, threads, false);
}

u32 tally_at_barrier(Thread& thread, u32 site, Tally tally, u32 barrier, u32 threads, bool value) {
  const auto [ayes, unanimous] = reach_barrier<true>(thread, site, barrier, threads, value);
  return tally == Tally::popc ? ayes : tally == Tally::all ? unanimous : ayes != 0;
}

void rejoin(Thread& thread, u32 site, u32 visits, bool waited) {
  if (thread.grid->launch->strict) thread.grid->block->rejoin(thread, site, visits, waited);
}

void exit_thread(Thread& thread) { thread.grid->block->exit(static_cast<Lane&>(thread)); }

void yield(Thread& thread, u32 site) {
  thread.grid->block->yield(static_cast<Lane&>(thread), site);
}

}  // namespace ptx
