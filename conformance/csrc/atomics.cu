// Every thread of the grid updates the same few places.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/atomic>

#include "common.cuh"

KERNEL integer_atomics(const int* in, int* words, long long* longs) {
  const int value = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&words[0], value);
  atomicSub(&words[1], value);
  atomicMin(&words[2], value);
  atomicMax_system(&words[3], value);
  atomicXor(&words[4], value);
  atomicOr(&words[5], value & 0x5555);
  atomicAnd(&words[6], value | 0x5555);
  atomicInc(reinterpret_cast<unsigned*>(&words[7]), 99);
  atomicDec(reinterpret_cast<unsigned*>(&words[8]), 99);
  atomicMin(&longs[0], value * (1ll << 32));
  cuda::atomic_ref<long long, cuda::thread_scope_device>(longs[1]).fetch_add(value * (1ll << 32));
}

KERNEL float_atomics(const float4* in, float4* floats, double* doubles, __half2* halves,
                     __nv_bfloat162* brains) {
  const float4 value = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&floats[0].x, value.x);
  atomicAdd(doubles, value.x);
  atomicAdd(&halves[0], __floats2half2_rn(value.x, value.y));
  atomicAdd(&halves[1].y, __half(value.w));
  atomicAdd(&brains[0], __floats2bfloat162_rn(value.x, value.y));
  atomicAdd(&brains[1].y, __nv_bfloat16(value.w));
}

struct __align__(16) Wide {
  long long low, high;
};

// `wides` gets a sum, and then what each thread's exchange with the next gave it, swapped.
KERNEL wide_atomics(const float4* in, float4* floats, uint2* halves, Wide* wides) {
#if __CUDA_ARCH__ >= 900
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float4 value = in[i];
  atomicAdd(&floats[0], value);
  atomicAdd(reinterpret_cast<float2*>(&floats[1]), make_float2(value.x, value.y));
  const __half2 pairs[] = {__floats2half2_rn(value.x, value.y),
                           __floats2half2_rn(value.z, value.w)};
  const uint32_t* bits = reinterpret_cast<const uint32_t*>(pairs);
#define REDUCE(operation, index)                                                                \
  asm volatile("red.global." operation ".noftz.v2.f16x2 [%0], {%1, %2};" ::"l"(halves + index), \
               "r"(bits[0]), "r"(bits[1]));
  REDUCE("add", 0)
  REDUCE("min", 1)
  REDUCE("max", 2)
  for (Wide seen{}, guess{-1, -1}; seen.low != guess.low || seen.high != guess.high;) {
    guess = seen;
    seen = atomicCAS(&wides[0], guess, Wide{guess.low + 1, guess.high - i});
  }
  wides[2 + i] = atomicExch(&wides[1], Wide{i + 1, -i - 1});
  asm volatile(
      "{ .reg .b128 wide; .reg .b64 low, high;"
      "ld.relaxed.gpu.b128 wide, [%0]; mov.b128 {low, high}, wide;"
      "mov.b128 wide, {high, low}; st.release.gpu.b128 [%0], wide; }" ::"l"(&wides[2 + i])
      : "memory");
#endif
}
