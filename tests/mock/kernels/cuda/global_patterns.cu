// The ways in which real kernels share global memory. Each is correct if `bug` is 0, and has a race
// for each value up to the number after its name. All three arrays start as zeros.
// clang-format off
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/atomic>
#include <cuda/semaphore>

namespace cg = cooperative_groups;

#define KERNEL(name, bugs) extern "C" __global__ void name(int* data, int* flags, int* out, int bug)
#define ME int(blockIdx.x * blockDim.x + threadIdx.x)
#define ALL int(gridDim.x * blockDim.x)
#define LEADS (threadIdx.x == 0)

using Atomic = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ volatile int& fresh(int* at) { return *at; }

KERNEL(look_before_an_atomic, 3) {
  const int mine = ME * 37 % 101 + 1;
  if (bug == 0 && fresh(out) < mine) atomicMax(out, mine);
  if (bug == 0 && Atomic(out[1]).load(cuda::memory_order_relaxed) < mine) atomicMax(out + 1, mine);
  if (bug == 0 && __int_as_float(fresh(out + 2)) + 0.5f < mine) atomicMax(out + 2, __float_as_int(mine));
  if (bug == 1 && out[3] < mine) atomicMax(out + 3, mine);
  if (bug == 2 && fresh(out + 4) < mine) fresh(out + 4) = mine;
  if (bug == 3 && LEADS && fresh(out + 5) != ME + 1) fresh(out + 5) = ME + 1;
}

// As the CUDA guide, torch and pytorch_scatter make the atomics that the card lacks.
template <class T, class Change>
__device__ void update(T* at, Change change) {
  const size_t offset = size_t(at) & (4 - sizeof(T));
  unsigned* const word = reinterpret_cast<unsigned*>(reinterpret_cast<char*>(at) - offset);
  const unsigned shift = 8 * offset, mask = ~0u >> (32 - 8 * sizeof(T));
  unsigned old = *word, assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, old & ~(mask << shift) | (change(T(old >> shift)) & mask) << shift);
  } while (assumed != old);
}

KERNEL(compare_and_swap_loops, 3) {
  update(out + ME % 3, [](int old) { return old + 1; });
  auto* const wide = reinterpret_cast<unsigned long long*>(out + 4);
  for (auto old = *wide, assumed = ~old; assumed != old;) {
    old = atomicCAS(wide, assumed = old, __double_as_longlong(__longlong_as_double(old) + 1));
  }
  for (int old = out[6]; old < ME && !Atomic(out[6]).compare_exchange_weak(old, ME);) continue;
  int seen;
  do seen = out[7];
  while (atomicCAS(out + 7, seen, seen + 1) != seen);
  if (bug == 1 && ME == 70) out[0] = 0;
  if (bug == 2) atomicCAS(out + 8, out[8], ME);
  if (bug == 3) atomicAdd(data, 1);
  const int operand = data[ME % 2];  // Only the guess is excused.
  update(reinterpret_cast<short*>(flags) + ME % 5, [=](short old) { return max(old, operand); });
}

// Even elements are summed by many threads, and each odd one is stored by its owner.
template <class T, class Add>
__device__ void sum_beside_stores(T* values, int bug, Add add) {
  if (ME % 50 == 25) values[2 * (ME / 50) + (bug != 1)] = T(100);
  add(values + 2 * (ME % 8));
}

KERNEL(bytes_beside_atomics, 1) {
  sum_beside_stores(reinterpret_cast<char*>(out), bug, [](char* at) { update(at, [](char old) { return old + 1; }); });
}

KERNEL(shorts_beside_atomics, 1) {
  sum_beside_stores(reinterpret_cast<short*>(out), bug, [](short* at) { update(at, [](short old) { return old + 1; }); });
}

KERNEL(halves_beside_atomics, 1) {
  sum_beside_stores(reinterpret_cast<__half*>(data), 0, [](__half* at) { atomicAdd(at, __half(1)); });
  // As torch's fastAtomicAdd does it.
  sum_beside_stores(reinterpret_cast<__half*>(out), bug, [](__half* at) { atomicAdd(reinterpret_cast<__half2*>(at), __half2(1, 0)); });
}

KERNEL(shared_halves_beside_atomics, 1) {
  __shared__ __half2 pairs[8];
  if (threadIdx.x < 8) pairs[threadIdx.x] = __half2(0, 0);
  __syncthreads();
  short* const values = reinterpret_cast<short*>(pairs) + 2 * data[0];
  sum_beside_stores(values, bug, [](short* at) { update(at, [](short old) { return old + 1; }); });
  __syncthreads();
  out[ME] = values[ME % 16];
}

// Each slice adds to the tile in its turn, and the last resets the semaphore.
KERNEL(split_k, 3) {
  const int tile = blockIdx.x % 2, slice = blockIdx.x / 2, slices = gridDim.x / 2;
  for (int state = -1; __syncthreads_and(state != slice);) {
    if (LEADS) state = Atomic(flags[tile]).load(cuda::memory_order_acquire);
    if (bug == 1) break;
  }
  out[tile * blockDim.x + threadIdx.x] += 1;
  if (bug != 2) __syncthreads();
  if (LEADS && bug != 3) Atomic(flags[tile]).store((slice + 1) % slices, cuda::memory_order_release);
  if (LEADS && bug == 3) Atomic(flags[tile]).store(slice + 1, cuda::memory_order_relaxed);
}

// Block 0 owns the tile, and collects its peers' parts.
KERNEL(stream_k, 4) {
  if (blockIdx.x) {
    if (bug == 1) __threadfence();
    if (threadIdx.x < 8) data[ME] = 1;
    if (bug == 2 && threadIdx.x == blockDim.x - 1) __threadfence();
    if (bug != 3) __syncthreads();
    if (LEADS && bug != 1 && bug != 2) __threadfence();
    if (LEADS) atomicAdd(flags, 1);
    return;
  }
  while (LEADS && fresh(flags) < gridDim.x - 1) continue;
  if (bug != 4) __syncthreads();
  for (int peer = 1; peer < gridDim.x; ++peer) out[ME] += __ldcg(data + peer * blockDim.x + ME);
  if (LEADS) *flags = 0;
}

KERNEL(fence_before_the_data, 1) {
  if (bug) __threadfence();
  if (ME == 0) *data = 1;
  if (!bug) __threadfence();
  if (ME == 0) fresh(flags) = 1;
  if (ME != ALL - 1) return;
  while (!fresh(flags)) continue;
  *out = *data;
}

// The first holder of each lock stores its part, and the others add theirs.
KERNEL(layer_norm_backward, 3) {
  const int group = blockIdx.x % 2, place = group * blockDim.x + threadIdx.x;
  if (LEADS) {
    while (atomicCAS(flags + group, 0, 1)) continue;
    __threadfence();
  }
  if (bug != 1) __syncthreads();
  const int count = flags[2 + group];
  out[place] = count ? out[place] + 1 : 1;
  __syncthreads();
  if (LEADS) flags[2 + group] = count + 1;
  if (bug == 2) out[place] += 1;
  if (LEADS && bug != 3) __threadfence();
  if (LEADS) atomicExch(flags + group, 0);
}

KERNEL(semaphore, 1) {
  static __device__ cuda::binary_semaphore<cuda::thread_scope_device> gate(1);
  if (threadIdx.x % 16) return;
  gate.acquire();
  out[0] += 1;
  gate.release();
  if (bug) out[1] += 1;
}

KERNEL(take_turns, 1) {
  if (threadIdx.x % 8) return;
  while (fresh(flags) != ME / 8) continue;
  *out += 1;
  if (!bug) __threadfence();
  fresh(flags) = ME / 8 + 1;
}

KERNEL(stop_early, 1) {
  __shared__ int stops;
  for (int round = 0; round < 3; ++round) {
    if (LEADS) stops = fresh(flags) | flags[1];
    __syncthreads();
    if (stops) return;
    if (ME == 130 && round == 1) atomicExch(flags + bug, 1);
    __syncthreads();
  }
}

KERNEL(own_grid_barrier, 2) {
  for (int step = 1; step <= 4; ++step) {
    int *const from = step % 2 ? data : out, *const to = step % 2 || bug == 1 ? out : data;
    to[ME] = from[(ME + 70) % ALL] + 1;
    if (bug != 2) __syncthreads();
    if (LEADS) {
      __threadfence();
      if (atomicAdd(flags, 1) == gridDim.x - 1) {
        *flags = 0;
        __threadfence();
        fresh(flags + 1) = step;
      }
      while (fresh(flags + 1) != step) continue;
    }
    __syncthreads();
  }
}

KERNEL(scatter, 4) {
  const int once = ME * 7 % ALL, twice = ME == 300 ? 7 : once;
  out[bug == 1 ? twice : once] = ME;
  reinterpret_cast<short*>(data)[bug == 2 ? twice : once] += 1;
  reinterpret_cast<char*>(flags)[twice] = bug == 3 ? ME : 1;
  atomicAdd(out + ALL + twice, 0);
  if (bug == 4 && ME == 5) out[ALL + 7] = 0;
}

KERNEL(transpose_in_place, 2) {
  const int row = ME / 16, column = ME % 16;
  if (row >= 16 || (row >= column && !bug)) return;
  const int mine = data[ME], other = data[column * 16 + row];
  data[ME] = other + 1;
  if (bug != 1) data[column * 16 + row] = mine + 1;
}

KERNEL(red_black_stencil, 2) {
  int* const row = data + blockIdx.x * (bug == 1 ? 128 : 130) + 1;
  for (int colour = 0; colour < 2; ++colour) {
    const int i = 2 * threadIdx.x + colour;
    row[i] = row[i - 1] + row[i + 1] + 1;
    if (bug != 2) __syncthreads();
  }
}

// Each block has a histogram of its own in global memory.
KERNEL(histogram, 2) {
  int* const bins = data + 16 * blockIdx.x;
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  if (bug != 1) __syncthreads();
  atomicAdd_block(bins + ME * 5 % 16, 1);
  if (bug != 2) __syncthreads();
  if (threadIdx.x < 16) atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
}

KERNEL(vectors_and_a_tail, 2) {
  const int vectors = ALL - 3;
  if (ME < vectors + (bug == 1)) reinterpret_cast<int4*>(out)[ME] = make_int4(ME, ME, ME, ME);
  if (ME < 3) out[4 * vectors + ME] = -1;
  if (bug == 2 && ME == 200) reinterpret_cast<char*>(out)[101] = -1;
}

KERNEL(grid_stride, 2) {
  const int stride = bug == 1 ? blockDim.x : bug == 2 ? ALL - 1 : ALL;
  for (int i = ME; i < 3000; i += stride) data[i] += 1;
}

KERNEL(aggregated_append, 1) {
  if (ME % 3 == 0) return;
  const auto active = cg::coalesced_threads();
  int base;
  if (active.thread_rank() == 0) base = atomicAdd(flags, active.size() - bug);
  out[active.shfl(base, 0) + active.thread_rank()] = ME;
}

// Each item makes two more, for whichever block is free.
KERNEL(work_queue, 2) {
  constexpr int kItems = 63;
  int *const head = flags, *const tail = flags + 1, *const ready = flags + 2;
  __shared__ int item;
  for (;;) {
    if (LEADS) {
      item = atomicAdd(head, 1);
      while (item && item < kItems && !fresh(ready + item)) continue;
    }
    __syncthreads();
    const int mine = item;
    if (mine >= kItems) return;
    const int value = data[mine * blockDim.x + threadIdx.x];
    __syncthreads();
    if (2 * mine + 2 >= kItems) continue;
    if (LEADS) item = atomicAdd(tail, 2) + 1;
    __syncthreads();
    const int child = item;
    if (bug == 1) __threadfence();
    for (int i = 0; i < 2; ++i) data[(child + i) * blockDim.x + (threadIdx.x ^ 1)] = value + 1;
    if (bug == 0) __threadfence();
    __syncthreads();
    if (threadIdx.x < 2) fresh(ready + child + threadIdx.x) = 1;
    // The other blocks get some of the work.
    while (LEADS && mine == 0 && fresh(head) < 3) continue;
  }
}

KERNEL(tiles_of_a_block, 2) {
  const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  data[ME] = ME;
  if (bug != 1) tile.sync();
  out[ME] = data[ME ^ (bug == 2 ? 8 : 7)];
}

KERNEL(cub_in_a_kernel, 1) {
  int items[2];
  cub::LoadDirectBlocked(threadIdx.x, data + 2 * blockDim.x * blockIdx.x + bug, items);
  items[0] += items[1]++;
  cub::StoreDirectBlocked(threadIdx.x, data + 2 * blockDim.x * blockIdx.x, items);
}

// What follows stands for code in CUB's headers, but for the user's own predicate.
__device__ bool is_kept(const int* data) { return data[0] > 0; }

#line 1 "/usr/include/cub/agent.cuh"
__device__ void move_down(int* data, int bug) {
  if (!bug || !is_kept(data)) data[ME] = data[ME + 1] + 1;
}

namespace cub {
__global__ void DeviceSelectSweepKernel(int* data, int bug) { move_down(data, bug); }
__global__ void DeviceTransformKernel(int* data, int bug) { move_down(data, bug); }
}  // namespace cub
