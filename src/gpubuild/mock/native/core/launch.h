// Checks a launch, runs the kernel and reports how it ended.
#pragma once

#include <cuda_runtime_api.h>

namespace mock {

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t dynamic_shared_bytes;
  cudaStream_t stream;
  bool cooperative = false;
};

// Returns why the kernel could not start. What happens after that becomes the device's error.
cudaError_t Launch(const void* host_function, const LaunchShape& shape, void** arguments);

cudaError_t GetKernelAttributes(const void* host_function, cudaFuncAttributes* attributes);
cudaError_t SetDynamicSharedLimit(const void* host_function, int bytes);

}  // namespace mock
