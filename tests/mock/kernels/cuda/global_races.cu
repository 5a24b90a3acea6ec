// Races in global memory, and their correct twins.
// A comment that starts with `at:` names its line for the tests.
// clang-format off
#include <cooperative_groups.h>

#include <cuda/atomic>

#define KERNEL extern "C" __global__ void
#define ME int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL add_up(const int* x, int* total, int how) {
  if (how == 0) total[0] += x[ME];  // at: sum
  if (how == 1) atomicAdd(total, x[ME]);
  if (how == 2) atomicAdd_block(total, x[ME]);  // at: narrow
}

KERNEL shift(const int* in, int* out, int reach) {
  const int value = in[ME + reach];  // at: shift read
  out[ME] = value + 1;  // at: shift write
}

// The first store comes only after all the reads.
KERNEL write_last(int* values, int* out, int place) {
  out[ME] = values[ME];
  if (ME == gridDim.x * blockDim.x - 1) values[place] = 1;  // at: last
}

KERNEL write_through_a_table(const int* in, int* const* table) {
  table[1][ME] = in[ME];
  if (ME == 40) table[0][0] = 1;  // at: table
}

KERNEL pass_on(int* values, int* out, int partner, int how) {
  values[ME] = ME;
  if (how == 1) __syncwarp();
  if (how == 2) __syncthreads();
  out[ME] = values[ME ^ partner];  // at: passed
}

KERNEL store_alike(int* flag, int* out, int odd_one, int reader) {
  if (ME != reader) flag[0] = ME == odd_one ? 2 : 1;  // at: alike
  asm volatile("" ::: "memory");
  out[ME] = flag[0];  // at: read back
}

// Each thread has every `step`th byte, and the last one then reads a word.
KERNEL bytes_then_word(char* bytes, int* out, int step, int count, int word) {
  for (int i = ME; i < count; i += step) bytes[i] = i;
  if (ME == step - 1 && word >= 0) out[0] = reinterpret_cast<int*>(bytes)[word];  // at: word
}

__device__ void fence(int scope) {
  if (scope == 1) __threadfence_block();
  if (scope == 2) __threadfence();
}

KERNEL hand_off(int* data, int* flag, int* out, int reader, int scope, int late) {
  const cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
  if (ME == 0) {
    if (!late) data[0] = 7;
    fence(scope);
    if (late) data[0] = 7;  // at: late
    scope == 3 ? ready.store(1, cuda::memory_order_release) : void(*(volatile int*)flag = 1);
  } else if (ME == reader) {
    while (!ready.load(cuda::memory_order_acquire)) continue;
    out[0] = data[0];  // at: handed
  }
}

KERNEL last_block_sums(int* partial, unsigned* count, int* out, int scope) {
  __shared__ bool is_last;
  partial[ME] = 1;
  if (threadIdx.x == blockDim.x - 1) partial[ME] += 1;
  fence(scope);
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(count, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last) return;
#pragma unroll 1
  for (int i = threadIdx.x; i < gridDim.x * blockDim.x; i += blockDim.x) {
    atomicAdd(out, partial[i]);  // at: partial
  }
  if (threadIdx.x == 0) *count = 0;
}

// Only thread `careless` has fences of the given scopes.
KERNEL locked_sum(int* locks, int* totals, int kinds, int careless, int taking, int opening) {
  const int kind = ME % kinds;
  while (atomicCAS(locks + kind, 0, 1)) continue;
  fence(ME == careless ? taking : 2);
  totals[kind] += 1;  // at: locked
  fence(ME == careless ? opening : 2);
  atomicExch(locks + kind, 0);
}

KERNEL claim_and_publish(int* state, int* value, int* out) {
  if (atomicCAS(state, 0, 1) == 0) {
    *value = 5;
    __threadfence();
    atomicExch(state, 2);
  }
  while (*(volatile int*)state != 2) continue;
  out[ME] = *value;
}

KERNEL rotate(int* values, int rounds, int syncs) {
  const auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < rounds; ++round) {
    const int value = values[(ME + blockDim.x + 1) % grid.size()];
    if (syncs > 1) grid.sync();
    values[ME] = value;  // at: rotated
    grid.sync();
  }
}
