// Streams, and the host's waits for them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace mock {

struct Stream {
  int device;
  unsigned flags;
  int priority;
};

// While one exists, the null stream is this thread's own, as `--default-stream per-thread` asks.
class PerThreadDefaultStream {
 public:
  PerThreadDefaultStream();
  PerThreadDefaultStream(const PerThreadDefaultStream&) = delete;
  ~PerThreadDefaultStream();

 private:
  const bool was_per_thread_;
};

bool IsDefaultStream(cudaStream_t handle);
cudaStream_t CreateStream(unsigned flags, int priority);
// Its work goes on.
cudaError_t DestroyStream(cudaStream_t handle);
// The default streams belong to the current device. Any other unknown handle is a fault.
cudaError_t FindStream(cudaStream_t handle, Stream* stream);
cudaError_t CheckStream(cudaStream_t handle);
cudaError_t GetStreamId(cudaStream_t handle, unsigned long long* id);
void MergeWithLegacyStream(cudaStream_t handle);

// None of these takes the device's error. After a success, the work comes before all new work.
cudaError_t WaitForStream(cudaStream_t handle);
// For a call such as cudaMemcpy, which the captures of other streams do not forbid.
cudaError_t WaitWithinCall(cudaStream_t handle);
cudaError_t QueryStream(cudaStream_t handle);
// It leaves captures alone.
void WaitForDevice(int device);

}  // namespace mock
