// What the kernels offer. Nothing here mentions torch, so nvcc never has to parse its headers.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace rmsnorm {

enum class Dtype { kFloat, kHalf, kBFloat16 };

// A contiguous, non-empty matrix, and the stream on which to work on it.
struct Launch {
  Dtype dtype;
  int64_t rows;
  int64_t width;
  cudaStream_t stream;
};

void rms_norm_forward(const Launch& launch, const void* x, const void* weight, float eps,
                      void* out);

// Adds to `grad_weight`, which is float whatever the dtype, because it sums over every row.
void rms_norm_backward(const Launch& launch, const void* grad, const void* x, const void* weight,
                       float eps, void* grad_x, float* grad_weight);

void swiglu_forward(const Launch& launch, const void* gate, const void* up, void* out);

void swiglu_backward(const Launch& launch, const void* grad, const void* gate, const void* up,
                     void* grad_gate, void* grad_up);

}  // namespace rmsnorm
