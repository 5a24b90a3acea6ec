// Host memory that a graph's copy reads or writes at each replay, long after the call that gave it.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>

namespace mock {

class HostOperand {
 public:
  explicit HostOperand(const void* pointer);
  HostOperand(const HostOperand&) = delete;
  ~HostOperand();

  // Ends a sentence about the memory. Null unless it is known to be gone.
  const char* WhyGone() const;

  // A frame of this thread's stack.
  struct Frame {
    uint64_t end;
    uint64_t function;
    uint64_t returns_to;
  };

 private:
  const uint64_t address_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::optional<Frame> frame_;
  std::atomic<uint64_t>* slot_ = nullptr;
};

// `free` calls these, so they allocate nothing and take no lock.
bool AreHeapOperandsWatched();
void NoteHeapFreed(uint64_t address, uint64_t bytes);
// For an allocator that keeps pinned memory when it is freed.
void NotePinnedHandedOut(uint64_t address, uint64_t bytes);

}  // namespace mock
