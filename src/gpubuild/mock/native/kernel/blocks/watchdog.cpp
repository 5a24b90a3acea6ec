#include "blocks/watchdog.h"

#include <string.h>

#include "global/accesses.h"

namespace ptx {
namespace {

constexpr double kPatienceSeconds = 5;
constexpr double kLookSeconds = 0.1;

}  // namespace

double seconds_on(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

void Watchdog::check(const Thread& thread, u32 site) {
  grid_.laps_left = looking_ ? 1 : kLapsPerCheck;
  if (grid_.common->has_waiting_cores()) grid_.global->let_go();
  if (grid_.common->has_ended_before(grid_.place)) {
    stop(thread, site, MOCK_TRAP, "an earlier block has stopped the kernel");
  }
  if (const u32 length = grid_.program->sites[site].rank; looking_ && length >= loop_length_) {
    loop_length_ = length;
    loop_site_ = site;
    loop_thread_ = index_of(thread);
  }
  // Unlike CPU time, this clock takes no system call.
  const double tick = seconds_on(CLOCK_MONOTONIC_COARSE);
  if (tick == last_tick_) return;
  last_tick_ = tick;
  const double now = seconds_on(CLOCK_THREAD_CPUTIME_ID);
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
  grid_.global->let_go();
  memset(grid_.spans, 0, grid_.program->sites.count * sizeof(Span));
  yields_before_ = grid_.yields;
  loop_length_ = 0;
  grid_.laps_left = 1;
  looking_ = true;
}

// A block that polls with strong accesses gives way long before this.
bool Watchdog::others_could_end_the_wait() const {
  if (grid_.yields == yields_before_) return false;
  for (u32 index = 0; index < grid_.program->sites.count; ++index) {
    const Span& span = grid_.spans[index];
    const Site& site = grid_.program->sites[index];
    if (!span.is_global || site.access != Access::kRead || site.traits & kStrong) continue;
    const bool host_can_write = span.host_offset == 0;
    if (host_can_write || (grid_.common->blocks > 1 && span.area->is_watched())) return true;
  }
  return false;
}

void Watchdog::judge(double elapsed) {
  const u32 timeout = grid_.launch->timeout_seconds;
  const bool is_late = timeout && elapsed >= timeout;
  const Thread thread = thread_at(grid_, loop_thread_);
  if ((is_late || grid_.exits == exits_before_) && others_could_end_the_wait()) {
    stop(thread, loop_site_, MOCK_UNSUPPORTED,
         "a block may be waiting for another block or the host, with a load that is neither "
         "volatile nor atomic");
  }
  if (is_late) {
    stop(thread, loop_site_, MOCK_ENDLESS_LOOP,
         "after %u s of CPU time (mock.timeout), the block is still %s the loop", timeout,
         grid_.yields == yields_before_ ? "in" : "waiting in");
  }
  plan_next_look(elapsed);
}

void check_time(const Thread& thread, u32 site) { thread.grid->watchdog->check(thread, site); }

}  // namespace ptx
