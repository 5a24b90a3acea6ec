#include "core/queue/tasks.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <set>
#include <thread>
#include <utility>

#include "core/devices.h"
#include "core/errors.h"
#include "core/history/history.h"
#include "core/queue/lock.h"
#include "core/queue/python_lock.h"
#include "core/settings.h"
#include "core/support.h"

namespace mock {

struct Task {
  std::shared_ptr<const Operation> operation;  // Null once it has finished.
  std::shared_ptr<const Stamp> stamp;
  int unfinished_before = 0;
  std::vector<std::shared_ptr<Task>> followers = {};
  // The thread that submitted it has not given up on running it.
  bool has_driver = true;
  // It, or one before it, may be waiting for the host, which therefore must not wait for it
  // unasked.
  bool is_held_up = false;
  bool is_waiting = false;  // It is the cause of that.
  pid_t thread = 0;
  Footprint* footprint = nullptr;
};

namespace {

using std::chrono::steady_clock;
using namespace std::chrono_literals;

// How long a host function may compute, or sleep, before it counts as waiting for the host.
constexpr auto kLongestBusyCall = 500ms;
constexpr int kMostSleepsSeen = 10;

struct Scheduler {
  std::deque<std::shared_ptr<Task>> ready;
  std::set<std::shared_ptr<Task>> running;
  size_t idle_workers = 0;
  size_t waiting_hosts = 0;
  uint64_t submitted = 0;
  uint64_t finished = 0;
};

thread_local Task* running_task = nullptr;

void Run(const std::shared_ptr<Task>& task);

void Work() {
  auto& scheduler = Immortal<Scheduler>();
  while (true) {
    std::shared_ptr<Task> task;
    {
      QueueLock lock;
      ++scheduler.idle_workers;
      const auto end = steady_clock::now() + 1s;
      while (scheduler.ready.empty() && steady_clock::now() < end) lock.WaitForChange(1s);
      --scheduler.idle_workers;
      if (scheduler.ready.empty()) return;
      task = std::move(scheduler.ready.front());
      scheduler.ready.pop_front();
    }
    Run(task);
  }
}

// Any task may wait for any other, so each that is ready gets a thread.
void HandToWorker(const std::shared_ptr<Task>& task) {
  auto& scheduler = Immortal<Scheduler>();
  scheduler.ready.push_back(task);
  if (scheduler.ready.size() > scheduler.idle_workers) std::thread(Work).detach();
  AnnounceChange();
}

void HoldUp(Task& cause) {
  cause.is_waiting = true;
  for (std::vector<Task*> left = {&cause}; !left.empty();) {
    Task* task = left.back();
    left.pop_back();
    if (std::exchange(task->is_held_up, true)) continue;
    for (const auto& follower : task->followers) left.push_back(follower.get());
  }
  AnnounceChange();
}

void Finish(const std::shared_ptr<Task>& task) {
  if (!std::exchange(task->operation, nullptr)) return;
  auto& scheduler = Immortal<Scheduler>();
  ++scheduler.finished;
  for (const auto& follower : std::exchange(task->followers, {})) {
    if (--follower->unfinished_before == 0 && !follower->has_driver) HandToWorker(follower);
  }
  scheduler.running.erase(task);
  AnnounceChange();
}

// For a thread of the program.
void WaitForTasks(QueueLock& lock) {
  const auto& running = Immortal<Scheduler>().running;
  const auto needs_python = [](const auto& task) { return task->operation->may_need_python; };
  void* state =
      std::any_of(running.begin(), running.end(), needs_python) ? ReleasePythonLock() : nullptr;
  lock.WaitForChange();
  if (state) lock.Without([&] { TakePythonLockBack(state); });
}

// Whatever ended a kernel's wait is to be in the history before the kernel is.
void LetOthersFinish(Task& task) {
  QueueLock lock;
  for (const auto& other : std::set(Immortal<Scheduler>().running)) {
    while (other.get() != &task && other->operation && !other->is_waiting &&
           !other->operation->is_host_function()) {
      lock.WaitForChange();
    }
  }
}

void Run(const std::shared_ptr<Task>& task) {
  std::shared_ptr<const Operation> operation;
  Footprint footprint;
  {
    QueueLock lock;
    operation = task->operation;
    task->thread = operation->is_host_function() ? gettid() : 0;
    task->footprint = &footprint;
    Immortal<Scheduler>().running.insert(task);
  }
  // It may tell the host, in ways that the mock does not see, that the stream has got this far.
  if (operation->is_host_function()) NoteHostWaitedFor(task->stamp->clock);
  {
    const AsIfAt origin(operation->origin);
    const bool is_checked = !operation->is_host_function();
    if (is_checked) BeginAccesses();
    Task* const outer = std::exchange(running_task, task.get());
    if (operation->run) operation->run(footprint);
    running_task = outer;
    if (footprint.has_waited) LetOthersFinish(*task);
    if (is_checked) EndAccesses(task->stamp, operation->may_wait, footprint);
    if (operation->afterwards) operation->afterwards();
  }
  QueueLock lock;
  Finish(task);
}

bool IsAsleep(pid_t thread) {
  const std::string path = Format("/proc/self/task/%d/stat", thread);
  const std::string status = File(open(path.c_str(), O_RDONLY | O_CLOEXEC)).ReadAll();
  return status.find(") S ") != std::string::npos;
}

// A host function mostly returns at once. Waiting for that keeps the stream's later work in step.
void WatchHostFunction(QueueLock& lock, Task& task) {
  while (task.operation && !task.thread) lock.WaitForChange(1ms);
  const auto end = steady_clock::now() + kLongestBusyCall;
  for (int sleeps = 0; task.operation && sleeps < kMostSleepsSeen && steady_clock::now() < end;) {
    lock.WaitForChange(1ms);
    sleeps = task.operation && IsAsleep(task.thread) ? sleeps + 1 : 0;
  }
  if (task.operation) HoldUp(task);
}

// Their threads are left behind. A kernel that waits in vain stops by itself.
void GiveUpOnHostFunctions(const Point& point) {
  for (const auto& task : std::set(Immortal<Scheduler>().running)) {
    if (!task->operation->is_host_function()) continue;
    if (!point.clock.Includes(*task->stamp->actor, task->stamp->tick)) continue;
    const std::string name = Describe(*task->operation->label);
    SetDeviceError(
        Fail(cudaErrorLaunchTimeout,
             {Kind::kDeadlock,
              Format("the host has waited for %u s (mock.timeout), and the function "
                     "that %s put on %s has not returned",
                     GetSettings().timeout_seconds, name.c_str(), task->stamp->actor->name.c_str()),
              "", name}));
    Finish(task);
  }
}

// So that one which waits in vain is reported, even if the program never waits for it.
void WaitForKernels() {
  if (WasForkedAfterUse() || !GetSettings().timeout_seconds) return;
  QueueLock lock;
  const auto& running = Immortal<Scheduler>().running;
  const auto is_kernel = [](const auto& task) { return task->operation->may_wait; };
  const auto end = steady_clock::now() + std::chrono::seconds(GetSettings().timeout_seconds + 5);
  while (std::any_of(running.begin(), running.end(), is_kernel) && steady_clock::now() < end) {
    lock.WaitForChange();
  }
}

bool OnlyHostFunctionsAreBusy() {
  for (const auto& task : Immortal<Scheduler>().running) {
    if (!task->operation->is_host_function() && !task->is_waiting) return false;
  }
  return true;
}

}  // namespace

void Point::Join(const Point& other) {
  if (&other == this) return;
  clock.Join(other.clock);
  std::erase_if(tasks, [](const auto& task) { return !task->operation; });
  for (const auto& task : other.tasks) {
    if (task->operation && !std::count(tasks.begin(), tasks.end(), task)) tasks.push_back(task);
  }
}

bool Point::IsReached() const {
  return std::none_of(tasks.begin(), tasks.end(), [](auto& task) { return !!task->operation; });
}

bool Point::IsHeldUp() const {
  return std::any_of(tasks.begin(), tasks.end(),
                     [](auto& task) { return task->operation && task->is_held_up; });
}

std::shared_ptr<Task> Enqueue(const std::shared_ptr<Actor>& actor, Point& point,
                              std::shared_ptr<const Operation> operation) {
  // What follows these must not pass for known to the host along with them.
  const bool may_tell_host = operation->may_wait || operation->is_host_function();
  const uint64_t tick = point.clock.Advance(actor);
  actor->tick_is_shared = may_tell_host || point.IsHeldUp();
  const auto task = std::make_shared<Task>(
      Task{std::move(operation), std::make_shared<Stamp>(Stamp{actor, tick, point.clock})});
  for (const auto& before : std::exchange(point.tasks, {task})) {
    if (!before->operation) continue;
    before->followers.push_back(task);
    ++task->unfinished_before;
    task->is_held_up |= before->is_held_up;
  }
  ++Immortal<Scheduler>().submitted;
  return task;
}

void Drive(const std::shared_ptr<Task>& task) {
  {
    QueueLock lock;
    // An operation that frees a tensor can record an event on its own stream.
    while (task->unfinished_before && !task->is_held_up && !running_task) WaitForTasks(lock);
    if (task->unfinished_before) {
      if (task->operation->on_delay) task->operation->on_delay();
      task->has_driver = false;
      return;
    }
    if (task->operation->is_host_function() || task->operation->may_wait) {
      HandToWorker(task);
      if (task->operation->is_host_function()) WatchHostFunction(lock, *task);
      while (task->operation && !task->is_waiting) WaitForTasks(lock);
      return;
    }
  }
  Run(task);
}

void WaitFor(const Point& point) {
  if (running_task || WasForkedAfterUse()) return;
  {
    QueueLock lock;
    auto& scheduler = Immortal<Scheduler>();
    const std::chrono::seconds timeout(GetSettings().timeout_seconds);
    auto last_progress = steady_clock::now();
    while (!point.IsReached()) {
      const uint64_t finished = scheduler.finished;
      ++scheduler.waiting_hosts;
      WaitForTasks(lock);
      --scheduler.waiting_hosts;
      if (finished != scheduler.finished || !OnlyHostFunctionsAreBusy()) {
        last_progress = steady_clock::now();
      } else if (timeout.count() && steady_clock::now() - last_progress > timeout) {
        GiveUpOnHostFunctions(point);
      }
    }
  }
  NoteHostWaitedFor(point.clock);
}

bool HasUnfinishedTasks() {
  QueueLock lock;
  return Immortal<Scheduler>().finished != Immortal<Scheduler>().submitted;
}

Task* RunningTask() { return running_task; }

Footprint* RunningFootprint() { return running_task ? running_task->footprint : nullptr; }

void Yield(Task& task) {
  QueueLock lock;
  task.footprint->has_waited = true;
  if (!task.is_waiting) {
    static std::once_flag once;
    std::call_once(once, [] { atexit(WaitForKernels); });
    HoldUp(task);
  }
  lock.WaitForChange(500us);
}

bool MayMoreWorkRun() {
  QueueLock lock;
  const auto& scheduler = Immortal<Scheduler>();
  return !scheduler.waiting_hosts || scheduler.running.size() > 1 || !scheduler.ready.empty();
}

}  // namespace mock
