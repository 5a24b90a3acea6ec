// Kernels store float, half or bfloat16, and always compute in float.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels.h"

namespace rmsnorm {

__device__ inline float load(const float& value) { return value; }
__device__ inline float load(const __half& value) { return __half2float(value); }
__device__ inline float load(const __nv_bfloat16& value) { return __bfloat162float(value); }

__device__ inline void store(float& place, float value) { place = value; }
__device__ inline void store(__half& place, float value) { place = __float2half(value); }
__device__ inline void store(__nv_bfloat16& place, float value) { place = __float2bfloat16(value); }

// Calls `body` with a value of the C++ type that `dtype` names.
template <typename Body>
void dispatch(Dtype dtype, Body body) {
  switch (dtype) {
    case Dtype::kFloat:
      return body(float{});
    case Dtype::kHalf:
      return body(__half{});
    case Dtype::kBFloat16:
      return body(__nv_bfloat16{});
  }
}

}  // namespace rmsnorm
