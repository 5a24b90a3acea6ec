#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void

constexpr unsigned kAll = ~0u;

KERNEL tiled_matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    tile_a[y][x] = a[row * n + start + x];
    tile_b[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// The last warp relies on running in step, as much older code does.
KERNEL tree_sum(const int* in, int* out) {
  extern __shared__ int partial[];
  const int i = threadIdx.x;
  partial[i] = in[blockIdx.x * blockDim.x + i];
  __syncthreads();
  for (int half = blockDim.x / 2; half > 32; half /= 2) {
    if (i < half) partial[i] += partial[i + half];
    __syncthreads();
  }
  volatile int* live = partial;
  if (i >= 32) return;
  for (int half = 32; half > 0; half /= 2) live[i] += live[i + half];
  if (i == 0) out[blockIdx.x] = live[0];
}

KERNEL tallies(int* out, int survivors) {
  const int i = threadIdx.x;
  if (i >= survivors) return;
  out[4 * i] = __syncthreads_count(i % 3 == 0);
  out[4 * i + 1] = __syncthreads_and(i < survivors - 1);
  out[4 * i + 2] = __syncthreads_and(out[4 * i] > 0);
  out[4 * i + 3] = __syncthreads_or(i == survivors - 1);
}

// Warp 1 produces and warp 0 consumes. Warp 2 waits at another barrier all along.
KERNEL pipeline(int* out, int rounds) {
  __shared__ int slot[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int round = 0; round < rounds && warp < 2; ++round) {
    if (warp == 1) {
      slot[lane] = 100 * round + lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      out[32 * round + lane] = slot[31 - lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
  }
  __syncthreads();
}

KERNEL shuffles(double* out, int delta, int width) {
  const double mine = threadIdx.x + 0.1;
  out += 4 * threadIdx.x;
  out[0] = __shfl_sync(kAll, mine, delta, width);
  out[1] = __shfl_up_sync(kAll, mine, delta, width);
  out[2] = __shfl_down_sync(kAll, mine, delta, width);
  out[3] = __shfl_xor_sync(kAll, mine, delta, width);
}

// Each half of the warp works under its own mask.
KERNEL votes(const int* in, int* out) {
  const unsigned half = threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000;
  const int value = in[threadIdx.x];
  int same;
  out += 14 * threadIdx.x;
  *out++ = __ballot_sync(half, value > 0);
  *out++ = __any_sync(half, value > 0);
  *out++ = __all_sync(half, value > 0);
  *out++ = __uni_sync(half, value > 0);
  *out++ = __match_any_sync(half, static_cast<long long>(value) << 32);
  *out++ = __match_all_sync(half, value, &same);
  *out++ = same;
  *out++ = __reduce_add_sync(half, value);
  *out++ = __reduce_min_sync(half, value);
  *out++ = __reduce_max_sync(half, value);
  *out++ = __reduce_max_sync(half, unsigned(value));
  *out++ = __reduce_and_sync(half, value);
  *out++ = __reduce_or_sync(half, value);
  *out++ = __reduce_xor_sync(half, value);
}

KERNEL active_lanes(unsigned* inside, unsigned* after) {
  if (threadIdx.x % 3 == 0) inside[threadIdx.x] = __activemask();
  after[threadIdx.x] = __activemask();
}

KERNEL lane_masks(unsigned* out) {
  out += 6 * threadIdx.x;
  asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_eq; mov.u32 %2, %%lanemask_lt;"
      "mov.u32 %3, %%lanemask_le; mov.u32 %4, %%lanemask_gt; mov.u32 %5, %%lanemask_ge;"
      : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3]), "=r"(out[4]), "=r"(out[5]));
}

KERNEL integer_atomics(const int* in, int* out, unsigned long long* wide, int* tickets) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, value = in[i];
  unsigned* natural = reinterpret_cast<unsigned*>(out);
  atomicAdd(out, value);
  atomicMin(out + 1, value);
  atomicMax(out + 2, value);
  atomicMax(natural + 3, value);
  atomicAnd(out + 4, value | 0xff0);
  atomicOr(out + 5, value & 0xff0);
  atomicXor(out + 6, value);
  atomicInc(natural + 7, 6);
  atomicDec(natural + 8, 6);
  atomicAdd(wide, 1ull << 33);
  tickets[i] = atomicExch(out + 9, i + 1);
}

KERNEL float_atomics(float* floats, double* doubles, __half* halves, __nv_bfloat16* brains) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, 0x1p-140f);
  atomicAdd(floats, 0.5f);
  atomicAdd(floats + 1, 0x1p-140f);
  atomicAdd(reinterpret_cast<float2*>(floats + 2), {1, 2});
  atomicAdd(doubles, 0x1p-40);
  atomicAdd(reinterpret_cast<__half2*>(halves), __floats2half2_rn(1, -2));
  atomicAdd(halves + 3, __float2half(0.25f));
  atomicAdd(reinterpret_cast<__nv_bfloat162*>(brains), __floats2bfloat162_rn(1, -2));
  atomicAdd(brains + 3, __float2bfloat16(0.25f));
  __syncthreads();
  floats[4] = total;
}

// Threads go in reverse order, so each has to wait for one that starts later.
KERNEL take_turns(int* order, int how) {
  __shared__ int turn;
  if (threadIdx.x == 0) turn = blockDim.x - 1;
  __syncthreads();
  const int me = threadIdx.x;
  while (how == 0 && *static_cast<volatile int*>(&turn) != me) continue;
  while (how == 1 && atomicCAS(&turn, me, me) != me) continue;
  while (how == 2 && turn != me) __threadfence_block();
  order[1 + order[0]++] = me;
  __threadfence_block();
  atomicExch(&turn, me - 1);
}

KERNEL wait_as_a_warp(int* flag) {
  if (threadIdx.x == 32) flag[0] = 5;
  while (flag[0] == 0) __syncwarp();
  flag[1] = flag[0];
}
