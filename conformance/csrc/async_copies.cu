// Each `reverse_` kernel reverses every tile of its input, by way of shared memory.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda_pipeline.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "common.cuh"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace groups = cooperative_groups;

constexpr int kTile = 64;  // Also the number of threads.

__device__ void write_reversed(const int* tile, int* out, int index) {
  out[index * kTile + threadIdx.x] = tile[kTile - 1 - threadIdx.x];
}

KERNEL reverse_with_primitives(const int* in, int* out, int tiles) {
  __shared__ int stages[2][kTile];
  for (int next = 0; next <= tiles; ++next) {
    if (next < tiles) {
      __pipeline_memcpy_async(&stages[next % 2][threadIdx.x], &in[next * kTile + threadIdx.x], 4);
    }
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    if (next > 0) write_reversed(stages[(next - 1) % 2], out, next - 1);
    __syncthreads();
  }
}

KERNEL reverse_with_groups(const int* in, int* out, int tiles) {
  __shared__ __align__(16) int stage[kTile];
  const auto block = groups::this_thread_block();
  for (int index = 0; index < tiles; ++index) {
    groups::memcpy_async(block, stage, in + index * kTile, sizeof stage);
    groups::wait(block);
    write_reversed(stage, out, index);
    block.sync();
  }
}

KERNEL reverse_with_thread_pipeline(const int* in, int* out, int tiles) {
  __shared__ int stages[2][kTile];
  auto pipeline = cuda::make_pipeline();
  for (int index = 0, next = 0; index < tiles; ++index) {
    for (; next < tiles && next < index + 2; ++next) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&stages[next % 2][threadIdx.x], &in[next * kTile + threadIdx.x],
                         sizeof(int), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    __syncthreads();
    write_reversed(stages[index % 2], out, index);
    __syncthreads();
    pipeline.consumer_release();
  }
}

// Only its barriers order the threads.
KERNEL reverse_with_block_pipeline(const int* in, int* out, int tiles) {
  __shared__ int stages[2][kTile];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int index = 0, next = 0; index < tiles; ++index) {
    for (; next < tiles && next < index + 2; ++next) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[next % 2], in + next * kTile,
                         cuda::aligned_size_t<4>(sizeof stages[0]), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    write_reversed(stages[index % 2], out, index);
    pipeline.consumer_release();
  }
}

// From sm_90 on this is a bulk copy.
KERNEL reverse_with_barrier(const int* in, int* out, int tiles) {
  __shared__ __align__(16) int stage[kTile];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  const auto block = groups::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kTile);
  block.sync();
  for (int index = 0; index < tiles; ++index) {
    cuda::memcpy_async(block, stage, in + index * kTile, cuda::aligned_size_t<16>(sizeof stage),
                       barrier);
    barrier.arrive_and_wait();
    write_reversed(stage, out, index);
    barrier.arrive_and_wait();
  }
}

__device__ __noinline__ void wait_for_copies() { __pipeline_wait_prior(0); }

KERNEL reverse_with_a_call(const int* in, int* out, int tiles) {
  __shared__ int stage[kTile];
  for (int index = 0; index < tiles; ++index) {
    __pipeline_memcpy_async(&stage[threadIdx.x], &in[index * kTile + threadIdx.x], 4);
    __pipeline_commit();
    wait_for_copies();
    __syncthreads();
    write_reversed(stage, out, index);
    __syncthreads();
  }
}

// Thread i copies the first i bytes of its 16, and then all or, if i is odd, none.
KERNEL copy_with_zero_fill(const uint4* in, uint4* out) {
#if __CUDA_ARCH__ >= 800
  __shared__ uint4 stages[2][17];
  const int i = threadIdx.x;
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.ca.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(
                   shared_address(&stages[0][i])),
               "l"(in + i), "r"(i), "l"(policy));
  asm volatile(
      "{ .reg .pred odd; setp.ne.u32 odd, %2, 0;"
      "cp.async.cg.shared.global [%0], [%1], 16, odd; }" ::"r"(shared_address(&stages[1][i])),
      "l"(in + i), "r"(i % 2));
  asm volatile("cp.async.wait_all;" ::: "memory");
  for (int part = 0; part < 2; ++part) out[part * 17 + i] = stages[part][i];
#endif
}

// One thread with thousands of copies in flight.
KERNEL copy_in_one_group(const int2* in, int2* out) {
  constexpr int kCount = 2048;
  __shared__ int2 stage[kCount];
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
#pragma unroll 1
  for (int i = 0; i < kCount; ++i) __pipeline_memcpy_async(&stage[i], &in[i], 8);
  __pipeline_commit();
  __pipeline_wait_prior(0);
#pragma unroll 1
  for (int i = 0; i < kCount; ++i) out[i] = stage[i];
}
