#include "block.h"

#include <time.h>

namespace ptx {
namespace {

constexpr int kPatienceSeconds = 5;
constexpr u32 kWakesPerTurn = 1024;
constexpr u32 kYieldsPerClockReading = 4096;

// CPU time, so that a busy machine does not make a kernel look stuck.
double cpu_seconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

}  // namespace

void Block::run() {
  for (Barrier& barrier : barriers_) barrier = {};
  live_warps_ = (count_ + kWarpSize - 1) / kWarpSize;
  for (u32 index = 0; index < count_; ++index) {
    Lane& lane = lanes_[index];
    if (lane.lane == 0) warp_of(lane) = {&lane, 0, 0};
    warp_of(lane).live |= 1u << lane.lane;
    lane.state = State::kReady;
    lane.local_used = 0;
    lane.fiber = make_fiber(lane.stack_bottom + grid_.program->stack_bytes, start);
    ready_[index] = &lane;
  }
  front_ = 1;
  back_ = count_;
  wakes_ = 0;
  yields_ = 0;
  gpubuild_switch_fiber(&lanes_[0], &grid_.host, &lanes_[0].fiber);
}

void Block::start(void* argument) {
  Lane& lane = *static_cast<Lane*>(argument);
  lane.grid->program->entry(lane);
  lane.grid->block->exit(lane);
}

void Block::try_to_complete(Warp& warp, const Collective& collective) {
  const u32 present = collective.members & warp.live;
  if (present & ~warp.waiting) return;
  bool agreed = true;
  for_each_bit(present, [&](u32 lane) { agreed &= warp.lanes[lane].collective == collective; });
  if (!agreed) return;
  warp.waiting &= ~present;
  collective.complete(*this, warp, present, collective);
}

// Woken lanes go first. Their stacks are still in the cache, and a warp that runs far ahead of the
// others shows up a missing barrier. Now and then they go last, so that no warp starves the rest.
void Block::wake(Warp& warp, u32 lanes) {
  const u32 count = __builtin_popcount(lanes);
  u32 position = ++wakes_ % kWakesPerTurn ? front_ -= count : (back_ += count) - count;
  for_each_bit(lanes, [&](u32 lane) {
    warp.lanes[lane].state = State::kReady;
    ready_[position++ % kMaxThreads] = &warp.lanes[lane];
  });
}

// Barriers count whole warps, however many of a warp's lanes are live.
void Block::arrive(Warp& warp, u32 present, u32 index, bool wait) {
  const Lane& first = warp.lanes[__builtin_ctz(present)];
  Barrier& barrier = barriers_[index];
  if (barrier.arrived_warps == 0) barrier.expected_threads = first.operand;
  const auto warps_for = [&](u32 threads) { return threads ? threads / kWarpSize : live_warps_; };
  if (warps_for(barrier.expected_threads) != warps_for(first.operand)) {
    stop(first, first.site, MOCK_DEADLOCK, "warps disagree on how many threads barrier %u awaits",
         index);
  }
  ++barrier.arrived_warps;
  if (wait) {
    barrier.waiting |= 1u << first.warp;
    for_each_bit(present, [&](u32 lane) {
      warp.lanes[lane].state = State::kAtBarrier;
      barrier.voters += 1;
      barrier.ayes += warp.lanes[lane].value;
    });
  } else {
    wake(warp, present);
  }
  try_to_release(barrier);
}

void Block::try_to_release(Barrier& barrier) {
  if (barrier.expected_threads == kWholeBlock
          ? u32(__builtin_popcount(barrier.waiting)) < live_warps_
          : barrier.arrived_warps * kWarpSize < barrier.expected_threads) {
    return;
  }
  const Outcome outcome{barrier.ayes, barrier.ayes == barrier.voters};
  for_each_bit(barrier.waiting, [&](u32 index) {
    Warp& warp = warps_[index];
    for_each_bit(warp.live, [&](u32 lane) {
      warp.lanes[lane].outcome = outcome;
      warp.lanes[lane].state = State::kReady;
      ready_[back_++ % kMaxThreads] = &warp.lanes[lane];
    });
  });
  barrier = {};
}

void Block::yield(Lane& lane, u32 site) {
  if (++yields_ % kYieldsPerClockReading == 0) check_patience(lane, site);
  ready_[back_++ % kMaxThreads] = &lane;
  suspend(lane);
}

// Whether the wait would end on a GPU cannot be known here, so this is not called a deadlock.
void Block::check_patience(const Lane& lane, u32 site) {
  if (yields_ == kYieldsPerClockReading) polling_since_ = cpu_seconds();
  if (cpu_seconds() - polling_since_ < kPatienceSeconds) return;
  stop(lane, site, MOCK_UNSUPPORTED,
       "a block polled memory for %d s without finishing: it may be waiting for a later block, "
       "another kernel or the host, and the mock runs one block at a time",
       kPatienceSeconds);
}

// Nothing waits for a thread that has exited.
void Block::exit(Lane& lane) {
  Warp& warp = warp_of(lane);
  lane.state = State::kExited;
  yields_ = 0;
  warp.live &= ~(1u << lane.lane);
  for_each_bit(warp.waiting, [&](u32 other) {
    if (warp.waiting >> other & 1) try_to_complete(warp, warp.lanes[other].collective);
  });
  if (warp.live == 0) {
    --live_warps_;
    for (Barrier& barrier : barriers_) {
      if (barrier.waiting) try_to_release(barrier);
    }
  }
  suspend(lane);
  __builtin_unreachable();
}

void Block::report_deadlock() const {
  // A divided warp holds up the barriers, so it is the cause to name.
  const Lane* blamed = nullptr;
  for (const Lane* lane = lanes_; lane != lanes_ + count_; ++lane) {
    if (lane->state == State::kInWarp) {
      const Warp& warp = warps_[lane->warp];
      u32 absent = lane->collective.members & warp.live;
      for_each_bit(warp.waiting, [&](u32 other) {
        if (warp.lanes[other].collective == lane->collective) absent &= ~(1u << other);
      });
      stop(*lane, lane->site, MOCK_DEADLOCK,
           "waiting for lanes 0x%08x of its warp, which wait at another barrier or warp operation, "
           "or with another mask",
           absent);
    }
    if (!blamed && lane->state == State::kAtBarrier) blamed = lane;
  }
  const u32 index = blamed->collective.variant;
  const Barrier& barrier = barriers_[index];
  stop(*blamed, blamed->site, MOCK_DEADLOCK, "barrier %u awaits %u warps, but only %u can reach it",
       index, barrier.expected_threads ? barrier.expected_threads / kWarpSize : live_warps_,
       barrier.arrived_warps);
}

}  // namespace ptx
