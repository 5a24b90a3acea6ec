// A comment that starts with `at:` names its line for the tests.
// clang-format off
#define KERNEL extern "C" __global__ void

constexpr unsigned kAll = ~0u;

// Each thread reads what the one before it wrote, so the mock's schedule gives the right values.
KERNEL pass_on(int* out, int how) {
  __shared__ int tile[64];
  const int i = threadIdx.x;
  tile[i] = i + out[64];  // at: write
  if (how == 1) __syncwarp();
  if (how == 2) __syncwarp(i % 32 < 16 ? 0xffff : 0xffff0000);
  if (how == 3) __syncthreads();
  out[i] = tile[i - (i % out[65] != 0)];  // at: read
}

KERNEL no_barrier_at_all(int* out) {
  __shared__ int tile[32];
  tile[threadIdx.x] = out[threadIdx.x];
  out[threadIdx.x] = tile[31 - threadIdx.x] + 1;  // at: reversed
}

KERNEL reuse_tile(const float* in, float* out, int rounds) {
  __shared__ float tile[64];
  float sum = 0;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    sum += tile[63 - threadIdx.x];  // at: reused
  }
  out[threadIdx.x] = sum;
}

KERNEL overwrite_broadcast(int* out, int writer) {
  __shared__ int value;
  if (threadIdx.x == 0) value = out[0];
  __syncthreads();
  out[threadIdx.x] = value;
  __syncwarp();
  if (threadIdx.x == writer) value = 9;  // at: overwrite
  __syncthreads();
  out[threadIdx.x] += value;
}

KERNEL sum_in_step(int* out) {
  __shared__ volatile int partial[64];
  const int i = threadIdx.x;
  partial[i] = partial[i + 32] = out[i];
  __syncthreads();
  for (int half = 16; half > 0; half /= 2) partial[i] += partial[i + half];  // at: in step
  if (i == 0) out[0] = partial[0];
}

KERNEL set_flag(int* out, int step, int wait) {
  __shared__ int flag;
  if (threadIdx.x % 3 == 0) flag = 1 + step * threadIdx.x;  // at: flag
  if (wait) __syncthreads();
  out[threadIdx.x] = flag;  // at: flag read
}

KERNEL everyone_stores_it(int* out, int index) {
  __shared__ int values[2];
  values[index] = 7;
  out[threadIdx.x] = __shfl_xor_sync(kAll, threadIdx.x, 1) + values[index * index];
}

KERNEL neighbours(int* out, int wide_read) {
  __shared__ alignas(16) char bytes[64];
  reinterpret_cast<int4*>(bytes)[threadIdx.x % 4] = {};
  __syncthreads();
  bytes[threadIdx.x] = threadIdx.x;
  if (wide_read) out[1] = reinterpret_cast<int*>(bytes)[threadIdx.x / 4];  // at: wide
  __syncthreads();
  out[0] = reinterpret_cast<int*>(bytes)[1];
}

KERNEL count(int* out, int wait) {
  __shared__ int total, largest;
  __shared__ float product;
  if (threadIdx.x == 0) total = largest = 0, product = 1;
  __syncthreads();
  if (int(threadIdx.x) > largest) atomicMax(&largest, threadIdx.x);
  int* const bits = reinterpret_cast<int*>(&product);
  for (int old = *bits, guess = ~old; guess != old;) {
    guess = old;
    old = atomicCAS(bits, guess, __float_as_int(__int_as_float(guess) * 2));
  }
  atomicAdd(&total, 1);
  if (wait) __syncthreads();
  if (threadIdx.x == blockDim.x - 1) out[0] = total;  // at: total
  __syncthreads();
  out[1] = largest, out[2] = log2f(product);
}

KERNEL hand_off(int* out, int how) {
  __shared__ int data[32], flag;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  const int lane = threadIdx.x % 32;
  if (threadIdx.x >= 32) {
    data[lane] = lane + out[32];
    __syncwarp();
    if (lane != 0) return;
    if (how == 1 || how == 2) __threadfence_block();
    if (how <= 1) *static_cast<volatile int*>(&flag) = 1;
    if (how == 2) atomicAdd(&flag, 1);
    if (how == 3) asm volatile("st.release.cta.u32 [%0], 1;" ::"l"(&flag) : "memory");
  } else {
    if (lane == 5) while (*static_cast<volatile int*>(&flag) == 0) continue;
    __syncwarp();
    out[lane] = data[lane];
  }
}

KERNEL locked_sum(int* out) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0) lock = sum = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) continue;
  __threadfence_block();
  sum += threadIdx.x;
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  out[0] = sum;
}

// Warp 1 tells warp 0, and warp 0 tells warp 2. Nobody tells warp 3.
KERNEL relay(int* out, int reader) {
  __shared__ int slot[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  if (warp == 1) {
    slot[lane] = lane;
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  }
  if (warp == 0) asm volatile("bar.sync 1, 64; bar.arrive 2, 64;" ::: "memory");
  if (warp == 2) asm volatile("bar.sync 2, 64;" ::: "memory");
  if (warp == reader) out[lane] = slot[31 - lane];  // at: relay
}

KERNEL block_sum(float* out) {
  __shared__ float partial[32];
  float value = out[threadIdx.x];
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(kAll, value, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x < 32) {
    value = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(kAll, value, step);
    if (threadIdx.x == 0) partial[1] = value;
  }
  __syncthreads();
  out[threadIdx.x] = partial[1];
}
