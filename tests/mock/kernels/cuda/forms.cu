// Each kernel comes twice. The one with the suffix `_fibers` could wait inside a call.
// clang-format off
#include <cuda_pipeline.h>

constexpr unsigned kAll = ~0u;

__device__ __noinline__ void wait_inside() { __syncthreads(); }
__device__ __noinline__ int twice(int value) { return 2 * value; }

#define BOTH_WAYS(name, body) \
  extern "C" __global__ void name##_loops(int* out, int how) { body(out, how); } \
  extern "C" __global__ void name##_fibers(int* out, int how) { \
    if (how < 0) wait_inside(); \
    body(out, how); \
  }

// All the kinds of state that a thread has to keep while the others run.
__device__ __forceinline__ void keep(int* out, int rounds) {
  __shared__ int staged[96];
  const int i = threadIdx.x;
  int row[4], sometimes = i, low, high, unset;
  __pipeline_memcpy_async(&staged[i], out + i, 4);
  __pipeline_commit();
  for (int k = 0; k < 4; ++k) row[(k + rounds) % 4] = i * k;
  asm volatile("add.cc.u32 %0, %2, -1; bar.sync 0; addc.u32 %1, 0, 0;" : "=r"(low), "=r"(high) : "r"(i % 2));
  asm volatile("{ .reg .pred p; .reg .b32 r; setp.eq.u32 p, %1, 3; @p mov.b32 r, 5; bar.sync 0; mov.b32 %0, r; }" : "=r"(unset) : "r"(i));
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    __syncthreads();
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %1, %2; @p mov.b32 %0, 1000; }" : "+r"(sometimes) : "r"(i), "r"(round));
    row[round % 4] += twice(__shfl_xor_sync(kAll, i, 1));
  }
  __pipeline_wait_prior(0);
  out[i] = staged[i] + sometimes + row[(1 + rounds) % 4] + low + 7 * high + unset;
}
BOTH_WAYS(keep, keep)

__device__ __forceinline__ void go_wrong(int* out, int how) {
  __shared__ int tile[96], never_written[96];
  const int i = threadIdx.x;
  tile[i] = out[i];
  if (how == 7) never_written[i] = 0;
  __syncthreads();
  int value = tile[95 - i];
  if (how == 1) tile[i] = i;
  if (how == 2 && i % 3) __syncthreads();
  if (how == 3) value += never_written[i];
  if (how == 4 && i < 16) value = __shfl_down_sync(kAll, value, 1);
  if (how == 5) value += tile[i + 1];
  while (how == 6 && *static_cast<volatile int*>(tile) == 0) __syncwarp();
  __syncthreads();
  out[i] = value;
}
BOTH_WAYS(go_wrong, go_wrong)
