#include "core/streams.h"

#include <set>
#include <utility>

#include "core/devices.h"
#include "core/queue/capture.h"
#include "core/queue/handles.h"
#include "core/queue/lock.h"
#include "core/queue/queue.h"

namespace mock {
namespace {

struct DeviceQueues {
  std::shared_ptr<Queue> legacy;
  std::map<uint64_t, std::shared_ptr<Queue>> by_thread;
  std::set<Queue*> blocking;
  std::set<Queue*> others;
  // The work of streams that were destroyed.
  Point left_by_blocking;
  Point left_by_others;
};

struct Queues {
  Handles<cudaStream_t, std::shared_ptr<Queue>> by_handle;
  std::map<int, DeviceQueues> by_device;
  uint64_t last_id = 0;
};

thread_local bool null_is_per_thread = false;
thread_local uint64_t number_of_thread = 0;

DeviceQueues& QueuesOf(int device) { return Immortal<Queues>().by_device[device]; }

std::shared_ptr<Queue> NewQueue(const Stream& stream, bool is_legacy, const std::string& name) {
  const auto actor = std::make_shared<Actor>(Format("%s of cuda:%d", name.c_str(), stream.device));
  auto queue =
      std::make_shared<Queue>(Queue{stream, ++Immortal<Queues>().last_id, is_legacy, actor});
  DeviceQueues& device = QueuesOf(stream.device);
  (queue->is_blocking() ? device.blocking : device.others).insert(queue.get());
  return queue;
}

const std::shared_ptr<Queue>& LegacyQueue(int device) {
  auto& queue = QueuesOf(device).legacy;
  if (!queue) queue = NewQueue({device, cudaStreamDefault, 0}, true, "the default stream");
  return queue;
}

Queue* ThisThreadsQueue(int device) {
  if (!number_of_thread) number_of_thread = ++Immortal<Queues>().last_id;
  auto& queue = QueuesOf(device).by_thread[number_of_thread];
  if (!queue) queue = NewQueue({device, cudaStreamDefault, 0}, false, "a thread's default stream");
  return queue.get();
}

void Retire(Queue& queue) {
  if (queue.is_legacy) return;
  LeaveCapture(queue);
  DeviceQueues& device = QueuesOf(queue.device);
  (queue.is_blocking() ? device.left_by_blocking : device.left_by_others).Join(queue.end);
  (queue.is_blocking() ? device.blocking : device.others).erase(&queue);
}

cudaError_t EndOfStream(cudaStream_t handle, const char* action, Point* point) {
  QueueLock lock;
  const std::string what = std::string("the host ") + action;
  Queue* queue;
  if (cudaError_t error = CheckIsNotCapturing(handle, what)) return error;
  if (cudaError_t error = CheckSafeInCapture(what + " a stream")) return error;
  if (cudaError_t error = FindQueue(handle, &queue)) return error;
  point->Join(queue->Tail());
  return cudaSuccess;
}

}  // namespace

Point& Queue::Tail() {
  DeviceQueues& queues = QueuesOf(device);
  if (is_legacy) {
    for (const Queue* other : queues.blocking) end.Join(other->end);
    end.Join(std::exchange(queues.left_by_blocking, {}));
  } else if (is_blocking() && queues.legacy) {
    end.Join(queues.legacy->end);
  }
  return end;
}

cudaError_t FindQueue(cudaStream_t handle, Queue** queue) {
  if (IsDefaultStream(handle)) {
    if (cudaError_t error = UseCurrentDevice()) return error;
    const bool is_per_thread = handle ? handle == cudaStreamPerThread : null_is_per_thread;
    *queue = is_per_thread ? ThisThreadsQueue(CurrentDevice()) : LegacyQueue(CurrentDevice()).get();
    return cudaSuccess;
  }
  std::shared_ptr<Queue> found;
  const cudaError_t error =
      Immortal<Queues>().by_handle.Find(handle, &found, "stream", cudaErrorInvalidResourceHandle);
  *queue = found.get();
  return error;
}

cudaError_t FindQueueForWork(cudaStream_t handle, Queue** queue) {
  if (cudaError_t error = FindQueue(handle, queue)) return error;
  return CheckLegacyStreamIsFree(**queue, /*invalidates=*/true);
}

Queue* HomeOfUnguardedWork() {
  if (!IsOnProvokedDevice()) return nullptr;
  const Provocation provocation = CurrentProvocation();
  if (IsDefaultStream(provocation.home_stream)) return LegacyQueue(provocation.home).get();
  Queue* home;
  return FindQueue(provocation.home_stream, &home) ? nullptr : home;
}

PerThreadDefaultStream::PerThreadDefaultStream()
    : was_per_thread_(std::exchange(null_is_per_thread, true)) {}

PerThreadDefaultStream::~PerThreadDefaultStream() { null_is_per_thread = was_per_thread_; }

bool IsDefaultStream(cudaStream_t handle) {
  return !handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

cudaStream_t CreateStream(unsigned flags, int priority) {
  QueueLock lock;
  const auto handle = NewHandle<cudaStream_t>();
  Immortal<Queues>().by_handle[handle] = NewQueue({CurrentDevice(), flags, priority}, false,
                                                  Format("stream %p", static_cast<void*>(handle)));
  return handle;
}

cudaError_t DestroyStream(cudaStream_t handle) {
  QueueLock lock;
  auto& handles = Immortal<Queues>().by_handle;
  std::shared_ptr<Queue> queue;
  if (cudaError_t error = handles.Find(handle, &queue, "stream", cudaErrorInvalidResourceHandle)) {
    return error;
  }
  Retire(*queue);
  handles.erase(handle);
  return cudaSuccess;
}

cudaError_t FindStream(cudaStream_t handle, Stream* stream) {
  QueueLock lock;
  Queue* queue;
  if (cudaError_t error = FindQueue(handle, &queue)) return error;
  *stream = *queue;
  return cudaSuccess;
}

cudaError_t CheckStream(cudaStream_t handle) {
  Stream ignored;
  return FindStream(handle, &ignored);
}

cudaError_t GetStreamId(cudaStream_t handle, unsigned long long* id) {
  QueueLock lock;
  Queue* queue;
  if (cudaError_t error = FindQueue(handle, &queue)) return error;
  if (!id) return cudaErrorInvalidValue;
  *id = queue->id;
  return cudaSuccess;
}

void MergeWithLegacyStream(cudaStream_t handle) {
  QueueLock lock;
  Queue* queue;
  if (IsDefaultStream(handle) || FindQueue(handle, &queue)) return;
  const auto& legacy = LegacyQueue(queue->device);
  legacy->end.Join(queue->end);
  Retire(*queue);
  Immortal<Queues>().by_handle[handle] = legacy;
}

cudaError_t WaitForStream(cudaStream_t handle) {
  if (RunningTask()) return CheckStream(handle);
  Point point;
  if (cudaError_t error = EndOfStream(handle, "waits for", &point)) return error;
  WaitFor(point);
  return cudaSuccess;
}

cudaError_t WaitWithinCall(cudaStream_t handle) {
  const cudaStreamCaptureMode mode = ExchangeCaptureMode(cudaStreamCaptureModeRelaxed);
  const cudaError_t result = WaitForStream(handle);
  ExchangeCaptureMode(mode);
  return result;
}

cudaError_t QueryStream(cudaStream_t handle) {
  QueueLock lock;
  Point point;
  if (cudaError_t error = EndOfStream(handle, "queries", &point)) return error;
  LetRun(lock, point);
  if (!point.IsReached()) return cudaErrorNotReady;
  WaitFor(point);
  return cudaSuccess;
}

void WaitForDevice(int device) {
  Point point;
  {
    QueueLock lock;
    DeviceQueues& queues = QueuesOf(device);
    point.Join(queues.left_by_blocking);
    point.Join(queues.left_by_others);
    for (const auto* group : {&queues.blocking, &queues.others}) {
      for (const Queue* queue : *group) point.Join(queue->end);
    }
  }
  WaitFor(point);
}

}  // namespace mock
