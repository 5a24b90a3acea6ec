// A comment that starts with `at:` names its line for the tests.
// clang-format off
#define KERNEL extern "C" __global__ void

KERNEL use(const int* in, int* out, int how) {
  const int value = in[threadIdx.x];  // at: read
  if (how == 0) out[threadIdx.x] = value * 3;  // at: arithmetic
  if (how == 1) out[value + 1] = 1;  // at: address
  if (how == 2 && value == 4) __trap();  // at: branch
  if (how == 3) atomicAdd(out, value);  // at: operand
  if (how == 4) out[2 * threadIdx.x] = value;  // at: copy
}

KERNEL fill(int* out, int value) { out[threadIdx.x] = value; }

KERNEL accumulate(float* total, int exchange) {
  if (exchange) atomicExch(total, 0);
  atomicAdd(total, 1);  // at: atomic
}

// Only the threads below `count` have an element. The others compute rubbish, and drop it.
KERNEL partial_tile(const float* in, float* out, int count, int stored) {
  __shared__ float tile[64];
  if (threadIdx.x < count) tile[threadIdx.x] = in[threadIdx.x];  // at: staged
  __syncthreads();
  float value = tile[threadIdx.x];  // at: tile
  __syncthreads();
  tile[63 - threadIdx.x] = value * value;
  __syncthreads();
  value = tile[63 - threadIdx.x] + 1;
  __syncthreads();
  if (threadIdx.x < stored) out[threadIdx.x] = value;
}

KERNEL sum_lanes(float* out, int count, int guarded) {
  __shared__ float partial[32];
  if (threadIdx.x < count) partial[threadIdx.x] = 1;
  __syncthreads();
  float value = partial[threadIdx.x];  // at: lanes
  __syncthreads();
  if (guarded && threadIdx.x >= count) value = 0;
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (threadIdx.x == 0) *out = value;
}

KERNEL sum_in_a_loop(const float* in, float* out, int count) {
  float sum = 0;
#pragma unroll 1
  for (int i = 0; i < count; ++i) sum += in[i];  // at: loop
  *out = sum;
}

struct alignas(16) Padded {
  char tag;
  int number;
};

KERNEL make_padded(Padded* items) {
  items[threadIdx.x].tag = 1;
  items[threadIdx.x].number = threadIdx.x;
}

KERNEL copy_padded(const Padded* in, Padded* out) {
  __shared__ Padded staged[8];
  staged[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = staged[7 - threadIdx.x];
}

KERNEL sum_three_of_four(const int4* in, int* out) {
  const int4 item = __ldg(in);
  *out = item.x + item.y + item.z;  // The load is of all four.
}
