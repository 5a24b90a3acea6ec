// Streams and events. Work is done when it is issued, so they only have to be valid.
#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <optional>

namespace mock {

struct Stream {
  int device;
  unsigned flags;
  int priority;
};

struct Event {
  int device;
  unsigned flags;
  std::optional<std::chrono::steady_clock::time_point> recorded_at;
};

bool IsDefaultStream(cudaStream_t handle);
cudaStream_t CreateStream(unsigned flags, int priority);
cudaError_t DestroyStream(cudaStream_t handle);
// The default streams belong to the current device. Any other unknown handle is a fault.
cudaError_t FindStream(cudaStream_t handle, Stream* stream);
cudaError_t CheckStream(cudaStream_t handle);

cudaEvent_t CreateEvent(unsigned flags);
cudaError_t DestroyEvent(cudaEvent_t handle);
cudaError_t FindEvent(cudaEvent_t handle, Event* event);
cudaError_t RecordEvent(cudaEvent_t handle, cudaStream_t stream);

}  // namespace mock
