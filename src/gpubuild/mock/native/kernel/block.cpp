#include "block.h"

#include "global/accesses.h"
#include "races.h"
#include "unwritten.h"

namespace ptx {
namespace {

constexpr u32 kWakesPerTurn = 1024;

}  // namespace

void finish_checks(Grid& grid) {
  grid.global->finish_block();
  if (!grid.races) return;
  grid.races->finish_block();
  grid.unwritten->finish_block();
}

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
  serial_ = ++grid_.blocks_started;
  syncthreads_passed_ = 0;
  wakes_ = 0;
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
  if (!grid_.races) return collective.complete(*this, warp, present, collective);
  // Any warp operation orders its lanes, as real code relies on. Twice, as it may access memory.
  const u32 index = &warp - warps_, members = collective.members;
  grid_.races->ordering().meet_lanes(index, members);
  collective.complete(*this, warp, present, collective);
  grid_.races->ordering().meet_lanes(index, members);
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
    u32 ayes = 0, other_sites = 0;
    for_each_bit(present, [&](u32 lane) {
      warp.lanes[lane].state = State::kAtBarrier;
      ayes += warp.lanes[lane].value;
      other_sites |= warp.lanes[lane].site ^ first.site;
    });
    barrier.voters += __builtin_popcount(present);
    barrier.ayes += ayes;
    if (grid_.launch->strict) {
      check_convergence(warp, other_sites ? present : 1u << first.lane, index);
    }
  } else {
    if (grid_.races) grid_.races->ordering().arrive(index, first.warp, present);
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
  if (grid_.races) order_by_barrier(&barrier - barriers_);
  if (barrier.first) {
    ++syncthreads_passed_;
    last_syncthreads_ = barrier.first->site;
  }
  const Outcome outcome{barrier.ayes, barrier.ayes == barrier.voters};
  u32 back = back_;
  for_each_bit(barrier.waiting, [&](u32 index) {
    Lane* const lanes = warps_[index].lanes;
    for_each_bit(warps_[index].live, [&](u32 lane) {
      lanes[lane].outcome = outcome;
      lanes[lane].state = State::kReady;
      ready_[back++ % kMaxThreads] = &lanes[lane];
    });
  });
  back_ = back;
  barrier = {};
}

// Only __syncthreads() has to be one instruction for the whole block. Other barriers are there to
// join warps that run different code, and unaligned ones may even divide a warp.
void Block::check_convergence(const Warp& warp, u32 present, u32 index) {
  const List<Site>& sites = grid_.program->sites;
  const Lane* first_of_warp = nullptr;
  for_each_bit(present, [&](u32 number) {
    const Lane& lane = warp.lanes[number];
    if (!sites[lane.site].rank) return;
    const bool is_syncthreads = index == 0 && lane.operand == kWholeBlock;
    const Lane*& first = is_syncthreads ? barriers_[index].first : first_of_warp;
    if (!first) first = &lane;
    if (sites[first->site].rank == sites[lane.site].rank) return;
    const Lane& blamed = lane.site > first->site ? lane : *first;
    const Lane& other = lane.site > first->site ? *first : lane;
    grid_.has_diverged = true;
    if (!is_news(grid_, blamed.site, MOCK_DIVERGENT_BARRIER)) return;
    fault(blamed, blamed.site, MOCK_DIVERGENT_BARRIER,
          "while thread (%u, %u, %u) waits at a barrier%s, another thread is on a different path, "
          "at a barrier",
          other.tid[0], other.tid[1], other.tid[2], describe_place(grid_, other.site).text);
  });
}

void Block::rejoin(const Thread& thread, u32 site, u32 visits, bool waited) {
  History& history = grid_.histories[site];
  if (history.visiting_block != serial_) history.leader = history.earlier_leader = {};
  if (history.barriers_passed != syncthreads_passed_) history.earlier_leader = history.leader;
  history.visiting_block = serial_;
  history.barriers_passed = syncthreads_passed_;
  if (visits > history.leader.visits) history.leader = {index_of(thread), visits};
  if (waited && visits <= history.earlier_leader.visits && !grid_.has_diverged) {
    grid_.has_diverged = true;
    fault(lanes_[history.earlier_leader.thread], last_syncthreads_, MOCK_DIVERGENT_BARRIER,
          "a thread joins the others%s without having waited with them at the barrier",
          describe_place(grid_, site).text);
  }
}

void Block::order_by_barrier(u32 index) {
  Ordering& ordering = grid_.races->ordering();
  const u32 waiting = barriers_[index].waiting;
  if (u32(__builtin_popcount(waiting)) == live_warps_) return ordering.meet_block();
  for_each_bit(waiting, [&](u32 warp) { ordering.arrive(index, warp, warps_[warp].live); });
  for_each_bit(waiting, [&](u32 warp) { ordering.leave(index, warp, warps_[warp].live); });
  ordering.reset(index);
}

void Block::yield(Lane& lane, u32 site) {
  ++grid_.yields;
  lane.site = site;
  ready_[back_++ % kMaxThreads] = &lane;
  if (!grid_.gives_way) return suspend(lane);
  grid_.global->pause();
  gpubuild_switch_fiber(nullptr, &lane.fiber, &grid_.host);
}

void Block::resume() {
  Lane* next = ready_[front_++ % kMaxThreads];
  gpubuild_switch_fiber(next, &grid_.host, &next->fiber);
}

// Nothing waits for a thread that has exited.
void Block::exit(Lane& lane) {
  Warp& warp = warp_of(lane);
  lane.state = State::kExited;
  ++grid_.exits;
  if (lane.followed) stop_following(lane);
  warp.live &= ~(1u << lane.lane);
  for_each_bit(warp.waiting, [&](u32 other) {
    if (warp.waiting >> other & 1) try_to_complete(warp, warp.lanes[other].collective);
  });
  if (warp.live == 0) {
    if (--live_warps_ == 0) finish_checks(grid_);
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
