// The one lock for streams, events, captures, graphs and tasks. No operation runs under it.
#pragma once

#include <chrono>
#include <functional>

namespace mock {

// A thread may take it again.
class QueueLock {
 public:
  QueueLock();
  QueueLock(const QueueLock&) = delete;
  ~QueueLock();

  // Lets go of it until AnnounceChange, or for this long.
  void WaitForChange(std::chrono::microseconds longest = std::chrono::milliseconds(100));
  // Lets go of it for this call.
  void Without(const std::function<void()>& call);
};

void AnnounceChange();
// For a call into the program, which could wait for a thread that wants the lock.
void OnceUnlocked(std::function<void()> call);

}  // namespace mock
