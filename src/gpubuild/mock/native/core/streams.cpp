#include "core/streams.h"

#include <unordered_map>

#include "core/devices.h"
#include "core/errors.h"
#include "core/support.h"

namespace mock {
namespace {

struct Handles {
  // Handles are never used twice, so a stale one is always noticed. torch keeps flags in the low
  // bits of a stream's.
  template <typename Handle>
  Handle Next() {
    return reinterpret_cast<Handle>(last += 0x100);
  }

  Mutex mutex;
  uint64_t last = 0x1000'0000;
  std::unordered_map<cudaStream_t, Stream> streams;
  std::unordered_map<cudaEvent_t, Event> events;
};

cudaError_t BadHandle(const char* noun, const void* handle) {
  return Fail(cudaErrorInvalidResourceHandle,
              {Kind::kBadCall, Format("%s %p was destroyed or never made", noun, handle)});
}

}  // namespace

bool IsDefaultStream(cudaStream_t handle) {
  return !handle || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
}

cudaStream_t CreateStream(unsigned flags, int priority) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  auto handle = handles.Next<cudaStream_t>();
  handles.streams[handle] = {CurrentDevice(), flags, priority};
  return handle;
}

cudaError_t DestroyStream(cudaStream_t handle) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  return handles.streams.erase(handle) ? cudaSuccess : BadHandle("stream", handle);
}

cudaError_t FindStream(cudaStream_t handle, Stream* stream) {
  if (IsDefaultStream(handle)) {
    *stream = {CurrentDevice(), cudaStreamDefault, 0};
    return UseCurrentDevice();
  }
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  auto found = handles.streams.find(handle);
  if (found == handles.streams.end()) return BadHandle("stream", handle);
  *stream = found->second;
  return cudaSuccess;
}

cudaError_t CheckStream(cudaStream_t handle) {
  Stream ignored;
  return FindStream(handle, &ignored);
}

cudaEvent_t CreateEvent(unsigned flags) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  auto handle = handles.Next<cudaEvent_t>();
  handles.events[handle] = {CurrentDevice(), flags, std::nullopt};
  return handle;
}

cudaError_t DestroyEvent(cudaEvent_t handle) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  return handles.events.erase(handle) ? cudaSuccess : BadHandle("event", handle);
}

cudaError_t FindEvent(cudaEvent_t handle, Event* event) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  auto found = handles.events.find(handle);
  if (found == handles.events.end()) return BadHandle("event", handle);
  *event = found->second;
  return cudaSuccess;
}

cudaError_t RecordEvent(cudaEvent_t handle, cudaStream_t stream_handle) {
  auto& handles = Immortal<Handles>();
  Lock lock(handles.mutex);
  Event event;
  Stream stream;
  if (cudaError_t error = FindEvent(handle, &event)) return error;
  if (cudaError_t error = FindStream(stream_handle, &stream)) return error;
  if (event.device != stream.device) {
    return Fail(
        cudaErrorInvalidResourceHandle,
        {Kind::kWrongDevice, Format("an event of cuda:%d is recorded on a stream of cuda:%d",
                                    event.device, stream.device)});
  }
  handles.events[handle].recorded_at = std::chrono::steady_clock::now();
  return cudaSuccess;
}

}  // namespace mock
