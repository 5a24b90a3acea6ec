// A comment that starts with `at:` names its line for the tests.
// clang-format off
#include <cooperative_groups.h>

#define KERNEL extern "C" __global__ void

KERNEL two_barriers(int* out, int split) {
  out += blockIdx.x * 65;
  if (threadIdx.x < split) {
    out[threadIdx.x] = 1;
    __syncthreads();  // at: first barrier
    out[threadIdx.x] += out[64];
  } else {
    atomicAdd(out + threadIdx.x, 2);
    __syncthreads();  // at: second barrier
    atomicMax(out + threadIdx.x, out[64]);
  }
}

KERNEL skip_barrier(int* out, int count) {
  if (threadIdx.x < count) __syncthreads();  // at: skipped
  out[threadIdx.x] = 1;
}

KERNEL barrier_in_uneven_loop(int* out, int count) {
  out += blockIdx.x * 65;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    out[threadIdx.x] += i;
    __syncthreads();  // at: uneven
  }
  atomicAdd(out + 64, 1);
}

// The compiler makes one store of the two.
KERNEL store_and_leave(int* out, int count) {
  __shared__ int tile[64];
  if (threadIdx.x >= count) {
    out[threadIdx.x] = 0;
    return;
  }
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = tile[count - 1 - threadIdx.x];
}

KERNEL barriers_that_may_differ(int* out) {
  if (threadIdx.x >= 64) return;
  if (threadIdx.x < 32) {
    asm volatile("bar.sync 1, 64; // one" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64; // other" ::: "memory");
  }
  if (threadIdx.x % 2) {
    asm volatile("barrier.sync 0; // one" ::: "memory");
  } else {
    asm volatile("barrier.sync 0; // other" ::: "memory");
  }
  asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 0; @p bar.sync 0; @!p bar.sync 0; }" ::"r"(threadIdx.x / 32));
  __syncthreads();
  atomicAdd(out, 1);
}

KERNEL never_ends(int* out, int step, int inner) {
#pragma unroll 1
  for (int i = 0; i < 10; i += step) {  // at: outer loop
#pragma unroll 1
    for (int j = 0; j < inner; ++j) out[j] += i;
    __syncthreads();
  }
}

KERNEL empty_loop(int step) {
  for (unsigned i = 1; i != 0; i += step) asm volatile("");  // at: empty loop
}

KERNEL spin(volatile int* global, int in_shared) {
  __shared__ int shared;
  shared = 0;
  __syncthreads();
  volatile int* flag = in_shared ? &shared : global;
  while (*flag == 0) continue;  // at: spin
}

KERNEL rotate_blocks(int* values, int rounds) {
  __shared__ int kept[256];
  const auto grid = cooperative_groups::this_grid();
  const int me = grid.thread_rank();
  for (int round = 0; round < rounds; ++round) {
    kept[threadIdx.x] = values[(me + blockDim.x) % grid.size()];
    grid.sync();
    values[me] = kept[threadIdx.x ^ 1];
    grid.sync();
  }
}
