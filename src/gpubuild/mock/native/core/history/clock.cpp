#include "core/history/clock.h"

namespace mock {

void Clock::Join(const Clock& other) {
  std::erase_if(entries_, [](const Entry& own) { return own.tick <= own.actor->known_to_host; });
  for (const Entry& entry : other.entries_) {
    if (entry.tick <= entry.actor->known_to_host) continue;
    if (entry.tick == entry.actor->tick) entry.actor->tick_is_shared = true;
    Raise(entry);
  }
}

uint64_t Clock::Advance(const std::shared_ptr<Actor>& actor) {
  if (actor->tick_is_shared || actor->tick <= actor->known_to_host) ++actor->tick;
  actor->tick_is_shared = false;
  Raise({actor, actor->tick});
  return actor->tick;
}

bool Clock::Includes(const Actor& actor, uint64_t tick) const {
  if (tick <= actor.known_to_host) return true;
  for (const Entry& entry : entries_) {
    if (entry.actor.get() == &actor) return tick <= entry.tick;
  }
  return false;
}

bool Clock::MakeKnownToHost() const {
  bool was_new = false;
  for (const Entry& entry : entries_) {
    if (entry.tick <= entry.actor->known_to_host) continue;
    entry.actor->known_to_host = entry.tick;
    was_new = true;
  }
  return was_new;
}

void Clock::ShowToAllocator() const {
  for (const auto& [actor, tick] : entries_) {
    actor->seen_by_allocator = std::max(actor->seen_by_allocator, tick);
  }
}

void Clock::Raise(const Entry& entry) {
  for (Entry& own : entries_) {
    if (own.actor != entry.actor) continue;
    own.tick = std::max(own.tick, entry.tick);
    return;
  }
  entries_.push_back(entry);
}

}  // namespace mock
