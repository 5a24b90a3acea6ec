#include "watchdog.h"

#include <string.h>
#include <time.h>

namespace ptx {
namespace {

constexpr double kPatienceSeconds = 5;
constexpr double kLookSeconds = 0.1;

u64 read_clock(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return u64(now.tv_sec) * 1000000000 + now.tv_nsec;
}

}  // namespace

void Watchdog::check(const Thread& thread, u32 site) {
  grid_.laps_left = looking_ ? 1 : kLapsPerCheck;
  if (const u32 length = grid_.program->sites[site].rank; looking_ && length >= loop_length_) {
    loop_length_ = length;
    loop_site_ = site;
    loop_thread_ = index_of(thread);
  }
  // Unlike CPU time, this clock takes no system call.
  const u64 tick = read_clock(CLOCK_MONOTONIC_COARSE);
  if (tick == last_tick_) return;
  last_tick_ = tick;
  const double now = read_clock(CLOCK_THREAD_CPUTIME_ID) * 1e-9;
  if (started_ < 0) {
    started_ = now;
    plan_next_look(0);
  }
  if (now - started_ < next_look_) return;
  if (looking_) return judge(now - started_);
  start_looking();
  next_look_ = now - started_ + kLookSeconds;
}

void Watchdog::plan_next_look(double elapsed) {
  const u32 timeout = grid_.launch->timeout_seconds;
  next_look_ = elapsed + kPatienceSeconds;
  if (timeout && timeout < next_look_) next_look_ = timeout;
  exits_before_ = grid_.exits;
  looking_ = false;
}

// The spans that fill again show which memory the block is using.
void Watchdog::start_looking() {
  memset(grid_.spans, 0, grid_.program->sites.count * sizeof(Span));
  yields_before_ = grid_.yields;
  loop_length_ = 0;
  grid_.laps_left = 1;
  looking_ = true;
}

// CUDA does not promise that two kernels run at once, so only a wait that names the whole system,
// or that is on memory which the host can write, counts as one for another kernel or the host.
bool Watchdog::others_could_end_the_wait() const {
  if (grid_.yields == yields_before_) return false;
  u32 next[3] = {grid_.ctaid[0], grid_.ctaid[1], grid_.ctaid[2]};
  const bool blocks_remain = !grid_.launch->cooperative && advance(next, grid_.nctaid);
  for (u32 index = 0; index < grid_.program->sites.count; ++index) {
    const Span& span = grid_.spans[index];
    const Site& site = grid_.program->sites[index];
    if (span.is_global && site.access != Access::kWrite && site.space != Space::kConst &&
        (blocks_remain || span.host_offset == 0 ||
         (site.scope == Scope::kSystem && site.order != Order::kVolatile))) {
      return true;
    }
  }
  return false;
}

void Watchdog::judge(double elapsed) {
  const u32 timeout = grid_.launch->timeout_seconds;
  const bool is_late = timeout && elapsed >= timeout;
  const Thread thread = thread_at(grid_, loop_thread_);
  if ((is_late || grid_.exits == exits_before_) && others_could_end_the_wait()) {
    stop(thread, loop_site_, MOCK_UNSUPPORTED,
         "a block keeps polling memory: it may be waiting for a later block, another kernel or the "
         "host, and the mock runs one block at a time");
  }
  if (is_late) {
    stop(thread, loop_site_, MOCK_ENDLESS_LOOP,
         "after %u s of CPU time (mock.timeout), the %s is still %s the loop", timeout,
         grid_.launch->cooperative ? "grid" : "block",
         grid_.yields == yields_before_ ? "in" : "waiting in");
  }
  plan_next_look(elapsed);
}

void check_time(const Thread& thread, u32 site) { thread.grid->watchdog->check(thread, site); }

}  // namespace ptx
