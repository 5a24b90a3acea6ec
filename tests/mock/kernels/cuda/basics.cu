#include <cstdio>

#define KERNEL extern "C" __global__ void

KERNEL axpy(int n, float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

KERNEL coordinates(uint3* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  uint3* mine = out + 2 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  mine[0] = blockIdx;
  mine[1] = threadIdx;
}

struct Arguments {
  signed char offsets[5];
  double scale;
  double* out;
};

KERNEL struct_parameter(short bias, const __grid_constant__ Arguments arguments) {
  arguments.out[threadIdx.x] = arguments.offsets[threadIdx.x] * arguments.scale + bias;
}

KERNEL vectors(const float4* in, double2* out, uchar4* bytes) {
  const float4 v = in[threadIdx.x];
  out[threadIdx.x] = {v.x + v.y, v.z - v.w};
  const uchar4 b = bytes[threadIdx.x];
  bytes[threadIdx.x] = {b.w, b.z, b.y, b.x};
}

KERNEL sort_rows(int* rows, int width) {
  int row[16];
  for (int i = 0; i < width; ++i) {
    const int value = rows[threadIdx.x * width + i];
    int j = i;
    for (; j > 0 && row[j - 1] > value; --j) row[j] = row[j - 1];
    row[j] = value;
  }
  for (int i = 0; i < width; ++i) rows[threadIdx.x * width + i] = row[i];
}

__device__ __noinline__ int add_to(int* anywhere, int amount) {
  *anywhere += amount;
  return __isGlobal(anywhere) + 2 * __isShared(anywhere) + 4 * __isLocal(anywhere);
}

KERNEL generic_pointers(int* out) {
  __shared__ int shared[4];
  int* mine = out + 6 * threadIdx.x;
  int local = 100;
  shared[threadIdx.x] = 200;
  mine[3] = add_to(mine, threadIdx.x);
  mine[4] = add_to(&shared[threadIdx.x], threadIdx.x);
  mine[5] = add_to(&local, threadIdx.x);
  mine[1] = shared[threadIdx.x];
  mine[2] = local;
}

struct Terms {
  long long values[2];
};

__device__ __noinline__ Terms fibonacci(Terms start, int n) {
  if (n == 0) return start;
  const Terms before = fibonacci(start, n - 1);
  return {{before.values[1], before.values[0] + before.values[1]}};
}

__device__ __noinline__ long long term(Terms terms, int index) { return terms.values[index]; }

KERNEL recursion(long long* out, int first, int index) {
  out[threadIdx.x] = term(fibonacci({{0, 1}}, first + threadIdx.x), index);
}

__device__ int launches = 10;
__device__ int never_set[2];
__constant__ float weights[4] = {0.5f, -2, 3};
__device__ const float* later_weights = weights + 1;

KERNEL variables(float* out) {
  if (threadIdx.x == 0) never_set[1] += ++launches;
  out[threadIdx.x] = weights[threadIdx.x] + *later_weights;
}

KERNEL print(long long big, double real) {
  printf("%d|%5.2f|%-4s|%3s|%llx|%c|%%|%*d|%hd\n", threadIdx.x, real, "ab", "c", big, 'z', 3, -7,
         65537);
}

KERNEL __launch_bounds__(96) bounded(double* out) {
  __shared__ double table[33];
  table[threadIdx.x] = out[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = table[threadIdx.x ^ 1];
}
