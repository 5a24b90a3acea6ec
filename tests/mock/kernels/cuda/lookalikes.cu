// Mistakes, and correct code that compiles to nearly the same. Each kernel runs on 64 threads.
// A comment that starts with `at:` names its line for the tests.
// clang-format off
#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out, int n)
#define TID threadIdx.x

KERNEL(barrier_inside_halving) {
  __shared__ float tile[64];
  tile[TID] = in[TID];
  __syncthreads();
  for (int half = blockDim.x / 2; half; half /= 2) {
    if (TID < half) {
      tile[TID] += tile[TID + half];
      __syncthreads();  // at: barrier_inside_halving
    }
  }
  if (TID == 0) *out = tile[0];
}

KERNEL(barrier_in_strided_sum) {
  __shared__ float tile[64];
  float sum = 0;
#pragma unroll 1
  for (int i = TID; i < n + 64; i += 64) {
    tile[TID] = in[i];
    __syncthreads();
    sum += tile[TID ^ 1];
    __syncthreads();  // at: barrier_in_strided_sum
  }
  out[TID] = sum;
}

KERNEL(leaves_before_a_loop) {
  __shared__ float tile[64];
  if (TID >= n) {
    out[TID] = 0;
    return;
  }
  float sum = 0;
  for (int i = 0; i < n; ++i) {
    tile[TID] = in[i];
    __syncthreads();
    sum += tile[TID ^ 1];
    __syncthreads();
  }
  out[TID] = sum;
}

KERNEL(leaves_a_counted_loop) {
#pragma unroll 1
  for (int i = 0; i < 8; ++i) {
    __syncthreads();
    if (in[i] + i > TID) {
      out[TID] = i;
      return;
    }
  }
  out[TID] = -1;
}

KERNEL(leaves_an_endless_loop) {
  for (int i = 0;; ++i) {
    if (in[i] + i > TID) {
      out[TID] = 1;
      return;
    }
    __syncthreads();
  }
}

__device__ void add_up(float* out, int count) {
  if (count > 64) __syncthreads();
  atomicAdd(out, count);
}

KERNEL(barrier_that_none_reach) {
  out += blockIdx.x * 64;
  out[TID] = 0;
#pragma unroll 1
  for (int i = 0; i < n; ++i) {
    if (TID == i) add_up(out + TID, n);
    __syncthreads();
  }
}

KERNEL(sum_never_zeroed) {
  float sum;
  for (int i = TID; i < n; i += 4) sum += in[i];
  out[TID] = sum;  // at: sum_never_zeroed
}

KERNEL(count_never_zeroed) {
  int count;
  for (int i = 0; i < n; ++i) { count += in[i] > 0; } out[TID] = count;  // at: count_never_zeroed
}

KERNEL(maximum_never_set) {
  float most;
  for (int i = 0; i < n; ++i) most = in[i] > most ? in[i] : most;
  for (int step = 16; step; step /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, step));
  out[TID] = most;  // at: maximum_never_set
}

KERNEL(set_in_the_first_lap) {
  float most;
  for (int i = 0; i < n; ++i) {
    if (i == 0 || in[i] > most) most = in[i];
  }
  out[TID] = most;
}

KERNEL(shuffle_from_exited_lanes) {
  if (TID >= n) return;
  const float other = __shfl_down_sync(~0u, in[TID], 8);  // at: shuffle_from_exited_lanes
  out[TID] = fmaxf(in[TID], other);
}

KERNEL(shuffle_from_outside_the_mask) {
  const unsigned mask = __ballot_sync(~0u, TID < n);
  if (TID < n) out[TID] = __shfl_down_sync(mask, TID, 1);  // at: shuffle_from_outside_the_mask
}

KERNEL(drops_what_absent_lanes_send) {
  if (TID >= n) return;
  float sum = in[TID];
  for (int step = 16; step; step /= 2) {
    const float other = __shfl_down_sync(~0u, sum, step);
    if (TID + step < n) sum += other;
  }
  if (TID % 32 == 0) out[TID] = sum;
}

__device__ void waves(const float* in, float* out, int loaded, int stored) {
  __shared__ float tile[64];
  if (TID < loaded) tile[TID] = in[TID];
  __syncthreads();
  const float value = tile[TID];  // at: keeps_the_sine_of_rubbish
  tile[TID] = sinf(value) + powf(value, 1.5f);
  __syncthreads();
  if (TID < stored) out[TID] = tile[stored - 1 - TID];
}

KERNEL(drops_the_sine_of_rubbish) { waves(in, out, n, n); }
KERNEL(keeps_the_sine_of_rubbish) { waves(in, out, n, n + 1); }

KERNEL(rubbish_chooses_a_value) {
  float value = 1;
  if (out[TID] > 0) value = powf(in[TID], in[TID + 1]);  // at: rubbish_chooses_a_value
  out[TID] = value;
}

struct alignas(16) Padded {
  int key;
  long value;
};

KERNEL(chooses_a_padded_item) {
  __shared__ Padded items[64];
  items[TID].key = in[TID];
  items[TID].value = TID;
  __syncthreads();
  int4 chosen{};
  if (items[TID ^ 1].key > 0) chosen = reinterpret_cast<int4*>(items)[TID * n % 61];
  if (TID < 32) reinterpret_cast<int4*>(out)[TID] = chosen;
}

KERNEL(three_floats_loaded_as_four) {
  __shared__ __align__(16) float three[3], four[4];
  out += blockIdx.x * 64;
  if (TID < 3) three[TID] = four[TID] = in[TID];
  __syncthreads();
  if (TID == 5) four[3] = in[3];
  out[TID] = three[0] * three[1] + three[2] + four[0] * four[1] + four[2];
  __syncthreads();
  out[TID] += four[3];
}

KERNEL(part_of_a_misaligned_vector) {
  const float4 item = *reinterpret_cast<const float4*>(in + n + 1);  // at: part_of_a_misaligned_vector
  out[TID] = item.y + item.z + item.w;
}

KERNEL(loads_that_the_compiler_hoists) {
  __shared__ float sums[2];
  if (TID % 32 == 0) sums[TID / 32] = in[TID];
  __syncwarp();
  float sum = TID < 32 ? sums[0] : sums[1];
  if (TID < 32 && sums[0] > 0) out[TID + 64] = 1;
  for (int i = 0; i < n; ++i) {
    if (TID >= 32 && in[i] > 0) sum += sums[1];
  }
  out[TID] = sum;
}

KERNEL(hoisted_load_that_is_used) {
  __shared__ float first;
  if (TID == 0) first = in[0];
  __syncwarp();
  out[TID] = TID <= 32 ? first : 1;  // at: hoisted_load_that_is_used
}

KERNEL(atomics_right_after_zeroing) {
  __shared__ float sum;
  if (TID == 0) sum = 0;
  atomicAdd(&sum, in[TID]);  // at: atomics_right_after_zeroing
  __syncthreads();
  out[TID] = sum;
}
