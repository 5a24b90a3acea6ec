// Known faults, and correct code that looks like them: the errors, and what the checkers find.
#include <cassert>

#include "probe.cuh"

static void finish() {
  see("the launch", cudaGetLastError());
  SEE(cudaDeviceSynchronize());
}

__global__ void store_at(int* memory, long long index) { memory[index] = 1; }
__global__ void twice(const int* from, int* to) { to[threadIdx.x] = 2 * from[threadIdx.x]; }

SANITIZED_PROBE(the_last_element, "memcheck") {
  store_at<<<1, 1>>>(zeros(100), 99);
  finish();
}

SANITIZED_PROBE(one_past_the_end, "memcheck") {
  store_at<<<1, 1>>>(zeros(100), 100);
  finish();
}

SANITIZED_PROBE(far_past_the_end, "memcheck") {
  store_at<<<1, 1>>>(zeros(100), 1ll << 34);
  finish();
}

SANITIZED_PROBE(a_null_pointer, "memcheck") {
  store_at<<<1, 1>>>(nullptr, 0);
  finish();
}

SANITIZED_PROBE(a_host_pointer, "memcheck") {
  store_at<<<1, 1>>>(new int, 0);
  finish();
}

SANITIZED_PROBE(freed_memory, "memcheck") {
  int* memory = zeros(100);
  MUST(cudaFree(memory));
  store_at<<<1, 1>>>(memory, 0);
  finish();
}

SANITIZED_PROBE(a_misaligned_store, "memcheck") {
  store_at<<<1, 1>>>(reinterpret_cast<int*>(zeros<char>(100) + 2), 0);
  finish();
}

__global__ void store_in_shared(int* out, int index) {
  extern __shared__ volatile int tile[];
  tile[index] = 1;
  *out = tile[index];
}

SANITIZED_PROBE(just_past_shared_memory, "memcheck") {
  store_in_shared<<<1, 1, 400>>>(zeros(), 100);
  finish();
}

SANITIZED_PROBE(far_past_shared_memory, "memcheck") {
  store_in_shared<<<1, 1, 400>>>(zeros(), 30000);
  finish();
}

__global__ void require(bool condition) { assert(condition); }
__global__ void stop() { __trap(); }

SANITIZED_PROBE(a_failed_assert, "memcheck") {
  require<<<1, 1>>>(false);
  finish();
}

SANITIZED_PROBE(a_trap, "memcheck") {
  stop<<<1, 1>>>();
  finish();
}

PROBE(calls_after_a_fault) {
  int *memory = zeros(), *locked = pinned(), *made, plain;
  cudaStream_t stream = new_stream();
  cudaEvent_t event = new_event();
  store_at<<<1, 1>>>(nullptr, 0);
  cudaDeviceSynchronize();
  SEE(cudaGetLastError());
  SEE(cudaGetLastError());
  SEE((store_at<<<1, 1>>>(memory, 0), cudaGetLastError()));
  SEE(cudaMalloc(&made, 4));
  SEE(cudaMemcpy(&plain, memory, 4, cudaMemcpyDefault));
  SEE(cudaStreamSynchronize(stream));
  SEE(cudaStreamQuery(stream));
  SEE(cudaGetDevice(&plain));
  SEE(cudaSetDevice(0));
  SEE(cudaEventRecord(event, stream));
  SEE(cudaFree(memory));
  SEE(cudaFreeHost(locked));
}

SANITIZED_PROBE(written_memory, "initcheck") {
  twice<<<1, 32>>>(zeros(32), zeros(32));
  finish();
}

SANITIZED_PROBE(unwritten_memory, "initcheck") {
  int* fresh;
  MUST(cudaMalloc(&fresh, 128));
  twice<<<1, 32>>>(fresh, zeros(32));
  finish();
}

enum Order { kNothing, kWarpBarrier, kBlockBarrier };

template <Order kOrder>
__global__ void exchange(int* out, int distance) {
  __shared__ volatile int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (kOrder == kWarpBarrier) __syncwarp();
  if (kOrder == kBlockBarrier) __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x ^ distance];
}

#define EXCHANGE(name, order, distance)              \
  SANITIZED_PROBE(name, "racecheck") {               \
    exchange<order><<<1, 64>>>(zeros(64), distance); \
    finish();                                        \
  }
EXCHANGE(warps_with_a_barrier, kBlockBarrier, 32)
EXCHANGE(warps_with_no_barrier, kNothing, 32)
EXCHANGE(warps_with_a_warp_barrier, kWarpBarrier, 32)
EXCHANGE(lanes_with_a_warp_barrier, kWarpBarrier, 1)
EXCHANGE(lanes_with_no_barrier, kNothing, 1)

__global__ void count_in_shared(int* out, bool atomically) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomically ? atomicAdd(&count, threadIdx.x) : count += threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = count;
}

SANITIZED_PROBE(an_atomic_sum_in_shared_memory, "racecheck") {
  count_in_shared<<<1, 64>>>(zeros(64), true);
  finish();
}

SANITIZED_PROBE(a_plain_sum_in_shared_memory, "racecheck") {
  count_in_shared<<<1, 64>>>(zeros(64), false);
  finish();
}

__global__ void count(int* total, bool atomically) {
  atomically ? atomicAdd(total, 1) : * total += 1;
}

SANITIZED_PROBE(an_atomic_sum_in_global_memory, "racecheck") {
  count<<<4, 64>>>(zeros(), true);
  finish();
}

SANITIZED_PROBE(a_plain_sum_in_global_memory, "racecheck") {
  count<<<4, 64>>>(zeros(), false);
  finish();
}

SANITIZED_PROBE(two_streams_with_no_order, "racecheck") {
  int* total = zeros();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  for (cudaStream_t stream : streams) count<<<1, 1, 0, stream>>>(total, false);
  finish();
}

__global__ void leave_early(int* out) {
  if (threadIdx.x >= 40) return;
  __syncthreads();
  out[threadIdx.x] = 1;
}

SANITIZED_PROBE(an_exit_before_a_barrier, "synccheck") {
  leave_early<<<1, 64>>>(zeros(64));
  finish();
}

__global__ void skip_a_barrier(volatile int* out, int bound) {
  if (threadIdx.x < bound) __syncthreads();
  out[threadIdx.x] += 1;
}

SANITIZED_PROBE(half_a_warp_skips_a_barrier, "synccheck") {
  skip_a_barrier<<<1, 64>>>(zeros(64), 16);
  finish();
}

SANITIZED_PROBE(a_whole_warp_skips_a_barrier, "synccheck") {
  skip_a_barrier<<<1, 64>>>(zeros(64), 32);
  finish();
}

__global__ void sync_with(unsigned mask, int* out) {
  __syncwarp(mask);
  out[threadIdx.x] = 1;
}

SANITIZED_PROBE(a_lane_outside_its_mask, "synccheck") {
  sync_with<<<1, 17>>>(0xffff, zeros(17));
  finish();
}
