// Logical time: which work is sure to come before which.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace mock {

// Does one thing after another: a stream, or a branch of a graph.
struct Actor {
  explicit Actor(std::string name) : name(std::move(name)) {}

  const std::string name;
  // Operations share a tick for as long as nothing can come after one without the others.
  std::atomic<uint64_t> tick{0};
  // All of the host's threads count as one, since the mock does not see how they wait for each
  // other.
  std::atomic<uint64_t> known_to_host{0};
  std::atomic<bool> tick_is_shared{false};
  uint64_t seen_by_allocator = 0;
};

// The last tick of each actor that comes before some point. Advance needs the queue's lock.
class Clock {
 public:
  void Join(const Clock& other);
  // Moves on to the actor's next operation, and returns its tick.
  uint64_t Advance(const std::shared_ptr<Actor>& actor);

  bool Includes(const Actor& actor, uint64_t tick) const;
  // Returns whether any of it was new to the host.
  bool MakeKnownToHost() const;
  void ShowToAllocator() const;

 private:
  struct Entry {
    std::shared_ptr<Actor> actor;
    uint64_t tick;
  };

  void Raise(const Entry& entry);

  // Without what the host knows, which comes before all new work.
  std::vector<Entry> entries_;
};

}  // namespace mock
