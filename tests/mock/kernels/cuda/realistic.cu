// Correct kernels of the kinds that extensions hold. Each SYNC is a barrier that is needed, and with
// -DDROPPABLE the tests can leave out the one on any line.
// clang-format off
#include <assert.h>
#include <math.h>

#define KERNEL extern "C" __global__ void

#ifdef DROPPABLE
__constant__ int dropped_line;
#define SYNC if (__LINE__ != dropped_line) __syncthreads()
#else
#define SYNC __syncthreads()
#endif

constexpr unsigned kAll = ~0u;

template <class T, class Combine>
__device__ T warp_reduce(T value, Combine combine) {
  for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(kAll, value, step));
  return value;
}

KERNEL softmax(const float* in, float* out, int width) {
  __shared__ float partial[32], result;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const auto reduce = [&](float value, float neutral, auto combine) {
    value = warp_reduce(value, combine);
    if (lane == 0) partial[warp] = value;
    SYNC;
    if (warp == 0) value = warp_reduce(lane < blockDim.x / 32 ? partial[lane] : neutral, combine);
    if (threadIdx.x == 0) result = value;
    SYNC;
    return result;
  };
  in += blockIdx.x * width, out += blockIdx.x * width;
  float most = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += blockDim.x) most = fmaxf(most, in[i]);
  most = reduce(most, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < width; i += blockDim.x) sum += out[i] = expf(in[i] - most);
  sum = reduce(sum, 0, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < width; i += blockDim.x) out[i] /= sum;
}

struct Moments {
  float mean, squares, count;

  __device__ void add(Moments other) {
    const float total = count + other.count, delta = other.mean - mean;
    if (total == 0) return;
    mean += delta * other.count / total;
    squares += other.squares + delta * delta * count * other.count / total;
    count = total;
  }
};

KERNEL layer_norm(const float* in, float* out, int rows, int width) {
  extern __shared__ Moments moments[];
  for (int row = blockIdx.x; row < rows; row += gridDim.x) {
    Moments own{};
    for (int i = threadIdx.x; i < width; i += blockDim.x) own.add({in[row * width + i], 0, 1});
    moments[threadIdx.x] = own;
    for (int half = blockDim.x / 2; half; half /= 2) {
      SYNC;
      if (threadIdx.x < half) moments[threadIdx.x].add(moments[threadIdx.x + half]);
    }
    SYNC;
    const float mean = moments[0].mean, scale = rsqrtf(moments[0].squares / width);
    SYNC;
    for (int i = threadIdx.x; i < width; i += blockDim.x) out[row * width + i] = (in[row * width + i] - mean) * scale;
  }
}

KERNEL top_k(const float* in, int* out, int width, int k) {
  __shared__ float keys[128];
  __shared__ int places[128];
  for (int i = threadIdx.x; i < 128; i += blockDim.x) {
    keys[i] = i < width ? in[blockIdx.x * width + i] : -INFINITY;
    if (i < width) places[i] = i;  // The rest are moved about, and never used.
  }
  for (int size = 2; size <= 128; size *= 2) {
    for (int stride = size / 2; stride; stride /= 2) {
      SYNC;
      const int a = 2 * threadIdx.x - (threadIdx.x & (stride - 1)), b = a + stride;
      if ((keys[a] < keys[b]) == !(a & size)) {
        const float key = keys[a]; keys[a] = keys[b]; keys[b] = key;
        const int place = places[a]; places[a] = places[b]; places[b] = place;
      }
    }
  }
  SYNC;
  if (threadIdx.x < k) out[blockIdx.x * k + threadIdx.x] = places[threadIdx.x];
}

KERNEL last_block_sums(const float* in, float* out, int count, volatile float* partial, unsigned* done) {
  __shared__ float sum;
  __shared__ bool is_last;
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x == 0) sum = 0;
  SYNC;
  if (i < count) atomicAdd(&sum, in[i]);
  SYNC;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(done, gridDim.x - 1) == gridDim.x - 1;
  }
  SYNC;
  if (!is_last || threadIdx.x >= 32) return;
  const float total = warp_reduce(threadIdx.x < gridDim.x ? partial[threadIdx.x] : 0, [](float a, float b) { return a + b; });
  if (threadIdx.x == 0) *out = total;
}

KERNEL scan(const int* in, int* out, int count) {
  __shared__ int tile[64], carry;
  if (threadIdx.x == 0) carry = 0;
  for (int start = 0; start < count; start += 64) {
    const int i = start + threadIdx.x;
    if (i < count) tile[threadIdx.x] = in[i];  // The rest of the last tile is rubbish.
    for (int step = 1; step < 64; step *= 2) {
      SYNC;
      const int before = threadIdx.x >= step ? tile[threadIdx.x - step] : 0;
      SYNC;
      tile[threadIdx.x] += before;
    }
    if (i < count) out[i] = carry + tile[threadIdx.x];
    SYNC;
    if (threadIdx.x == 63) carry += tile[63];
  }
}

KERNEL transpose(const short* in, short* out, int rows, int columns) {
  __shared__ short tile[16][17];
  const int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
  if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  SYNC;
  if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}

// Rows and columns past the edge are never loaded, and their products are dropped.
KERNEL gemm(const float* a, const float* b, float* c, int m, int n, int k) {
  __shared__ __align__(16) float as[2][8][8], bs[2][8][8];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x;
  const auto load = [&](int step) {
    if (row < m) as[step & 1][y][x] = step * 8 + x < k ? a[row * k + step * 8 + x] : 0;
    if (column < n) bs[step & 1][y][x] = step * 8 + y < k ? b[(step * 8 + y) * n + column] : 0;
  };
  float sum = 0;
  load(0);
  SYNC;
  for (int step = 0; step * 8 < k; ++step) {
    load(step + 1);
    for (int i = 0; i < 8; ++i) sum += as[step & 1][y][i] * bs[step & 1][i][x];
    SYNC;
  }
  if (row < m && column < n) c[row * n + column] = sum;
}

KERNEL causal_attention(const float4* q, const float4* k, const float4* v, float4* out, int length) {
  __shared__ float4 keys[16], values[16];
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  float4 query, sum{};
  if (row < length) query = q[row];
  float most = -INFINITY, total = 0;
  for (int start = 0; start < min(length, (blockIdx.x + 1) * blockDim.x); start += 16) {
    SYNC;
    if (threadIdx.x < 16 && start + threadIdx.x < length) {
      keys[threadIdx.x] = k[start + threadIdx.x];
      values[threadIdx.x] = v[start + threadIdx.x];
    }
    SYNC;
    if (row >= length) continue;
    for (int j = 0; j < 16 && start + j <= row; ++j) {
      const float4 key = keys[j], value = values[j];
      const float score = query.x * key.x + query.y * key.y + query.z * key.z + query.w * key.w;
      const float next = fmaxf(most, score), old = __expf(most - next), weight = __expf(score - next);
      sum = {sum.x * old + weight * value.x, sum.y * old + weight * value.y, sum.z * old + weight * value.z, sum.w * old + weight * value.w};
      total = total * old + weight, most = next;
    }
  }
  if (row < length) out[row] = {sum.x / total, sum.y / total, sum.z / total, sum.w / total};
}

KERNEL count_by_hashing(const int* in, int* counts, int count) {
  __shared__ int keys[97], tallies[97];
  for (int i = threadIdx.x; i < 97; i += blockDim.x) keys[i] = -1, tallies[i] = 0;
  SYNC;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    const int key = in[i];
    assert(key >= 0);
    for (int slot = key * key % 97;; slot = (slot + 1) % 97) {
      int found = keys[slot];
      if (found == -1) found = atomicCAS(keys + slot, -1, key);
      if (found == -1 || found == key) {
        atomicAdd(tallies + slot, 1);
        break;
      }
    }
  }
  SYNC;
  for (int i = threadIdx.x; i < 97; i += blockDim.x) {
    if (keys[i] >= 0) atomicAdd(counts + keys[i], tallies[i]);
  }
}

KERNEL locked_argmax(const int* in, volatile int* best, int count, int* lock) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  while (atomicCAS(lock, 0, 1)) continue;
  __threadfence();
  if (in[i] > in[*best] || (in[i] == in[*best] && i < *best)) *best = i;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL pack_nibbles(const int* in, unsigned char* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (2 * i >= count) return;
  volatile unsigned char& byte = out[i];
  byte = (byte & 0xf0) | (in[2 * i] & 15);
  byte = (byte & 0x0f) | (in[2 * i + 1] & 15) << 4;
}

KERNEL keep_odd(const int* in, int* out, int count) {
  __shared__ int kept[32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int done = 0;
  for (int start = 0; start < count; start += blockDim.x) {
    const int i = start + threadIdx.x;
    const bool keeps = i < count && in[i] % 2;
    const unsigned keepers = __ballot_sync(kAll, keeps);
    if (lane == 0) kept[warp] = __popc(keepers);
    SYNC;
    int ends = kept[lane];  // Only those of warps that exist are used.
    for (int step = 1; step < 32; step *= 2) {
      const int before = __shfl_up_sync(kAll, ends, step);
      if (lane >= step) ends += before;
    }
    const int end = __shfl_sync(kAll, ends, warp);
    if (keeps) out[done + end - __popc(keepers >> lane)] = in[i];
    done += __shfl_sync(kAll, ends, blockDim.x / 32 - 1);
    SYNC;
  }
}

// Each element becomes the least of its run of odd or even numbers.
KERNEL label_runs(const int* in, int* out, int count) {
  __shared__ int labels[128];
  __shared__ bool changed;
  const int i = threadIdx.x;
  if (i >= count) return;
  labels[i] = in[i];
  while (true) {
    if (i == 0) changed = false;
    SYNC;
    int least = labels[i];
    if (i > 0 && (in[i - 1] ^ in[i]) % 2 == 0) least = min(least, labels[i - 1]);
    if (i + 1 < count && (in[i + 1] ^ in[i]) % 2 == 0) least = min(least, labels[i + 1]);
    if (least < labels[i]) changed = true;
    SYNC;
    labels[i] = least;
    if (!changed) break;
    SYNC;
  }
  out[i] = labels[i];
}
