#include "core/queue/lock.h"

#include <pthread.h>

#include <condition_variable>
#include <memory>
#include <utility>
#include <vector>

#include "core/support.h"

namespace mock {
namespace {

struct QueueMutex {
  std::mutex mutex;
  std::condition_variable changed;
};

thread_local int lock_depth = 0;
// A plain pointer, because calls arrive after a thread's destructors have run.
thread_local std::vector<std::function<void()>>* postponed = nullptr;

// A forked child destroys the events that it inherits, so no other thread may hold the lock then.
// Handlers run in reverse order, and this lock comes before all others.
void KeepQueueAcrossForks() {
  pthread_atfork([] { Immortal<QueueMutex>().mutex.lock(); },
                 [] { Immortal<QueueMutex>().mutex.unlock(); },
                 [] { new (&Immortal<QueueMutex>()) QueueMutex; });
}

}  // namespace

QueueLock::QueueLock() {
  static std::once_flag once;
  std::call_once(once, KeepQueueAcrossForks);
  if (lock_depth++ == 0) Immortal<QueueMutex>().mutex.lock();
}

QueueLock::~QueueLock() {
  if (--lock_depth > 0) return;
  Immortal<QueueMutex>().mutex.unlock();
  if (!postponed) return;
  const std::unique_ptr<std::vector<std::function<void()>>> calls(
      std::exchange(postponed, nullptr));
  for (const auto& call : *calls) call();
}

void QueueLock::WaitForChange(std::chrono::microseconds longest) {
  auto& queue = Immortal<QueueMutex>();
  std::unique_lock held(queue.mutex, std::adopt_lock);
  queue.changed.wait_for(held, longest);
  held.release();
}

void QueueLock::Without(const std::function<void()>& call) {
  const int depth = std::exchange(lock_depth, 0);
  Immortal<QueueMutex>().mutex.unlock();
  call();
  Immortal<QueueMutex>().mutex.lock();
  lock_depth = depth;
}

void AnnounceChange() { Immortal<QueueMutex>().changed.notify_all(); }

void OnceUnlocked(std::function<void()> call) {
  if (lock_depth == 0) return call();
  if (!postponed) postponed = new std::vector<std::function<void()>>;
  postponed->push_back(std::move(call));
}

}  // namespace mock
