#include "common.cuh"

EXPORT cudaError_t launch(const void* kernel, int grid, int block, void** arguments,
                          cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, 0, stream);
}
