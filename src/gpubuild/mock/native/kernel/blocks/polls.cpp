#include "blocks/polls.h"

#include <string.h>

#include "tables.h"

namespace ptx {

void Polls::note(const Thread& thread, u32 site, const Site& access, const u8* at) {
  // The first is enough for every other thread of the block to have had two turns. The second is
  // for a loop that may end by itself, or that runs beside work.
  constexpr u32 kRepeatsOfASpin = 72, kRepeatsOfAnyLoop = 8 << 10, kMostPatience = 1 << 14;
  u64 value = 0;
  memcpy(&value, at, access.bytes < sizeof value ? access.bytes : sizeof value);
  const u64 poll = scramble(reinterpret_cast<u64>(at)) + value;
  Cycle& cycle = cycles_.get_or_make(grid_, threads_)[index_of(thread)];
  if (cycle.block != block_) cycle = {0, block_, 0, 0, 0, 0, work_};
  if (poll != cycle.kept) {
    if (cycle.age++ < cycle.patience) return;
    const u32 patience = cycle.patience < kMostPatience ? 2 * cycle.patience + 2 : kMostPatience;
    cycle = {poll, block_, 0, patience, 0, 0, work_};
    saw_news_ = true;
    return;
  }
  cycle.patience = 2 * cycle.age + 1;
  cycle.age = 0;
  cycle.idle_repeats = cycle.work == work_ ? cycle.idle_repeats + 1 : 0;
  cycle.work = work_;
  if (++cycle.repeats % kRepeatsOfAnyLoop == 0 ||
      (access.traits & kSpins && cycle.idle_repeats >= kRepeatsOfASpin)) {
    grid_.gives_way = true;
    waiter_ = index_of(thread);
    site_ = site;
  }
}

}  // namespace ptx
