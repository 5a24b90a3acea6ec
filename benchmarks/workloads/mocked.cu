// Usage: mocked WORKLOAD SIZE. Prints the best CPU time and a checksum.
//        mocked launch SIZE. Prints the wall-clock time of a first launch and a checksum.
//        mocked memory GIB. Allocates that much, uses 1 MiB, and prints its peak size in KiB.
#include <sys/resource.h>

#include "common.h"

__global__ void elementwise(const float* a, const float* b, float* out, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) out[i] = 2 * a[i] + b[i];
}

__global__ void reduction(const float* a, float* out) {
  __shared__ float partial[kBlock];
  const int i = threadIdx.x;
  partial[i] = a[blockIdx.x * kBlock + i];
  __syncthreads();
  for (int half = kBlock / 2; half > 0; half /= 2) {
    if (i < half) partial[i] += partial[i + half];
    __syncthreads();
  }
  if (i == 0) out[blockIdx.x] = partial[0];
}

__global__ void matmul(const float* a, const float* b, float* out, int size) {
  __shared__ float tile_a[kTile][kTile], tile_b[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < size; start += kTile) {
    tile_a[y][x] = a[row * size + start + x];
    tile_b[y][x] = b[(start + y) * size + column];
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  out[row * size + column] = sum;
}

static void check(cudaError_t error) {
  if (!error) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(error));
  exit(1);
}

static float* on_device(long count, const float* values = nullptr) {
  float* memory;
  check(cudaMalloc(&memory, count * sizeof(float)));
  if (values) check(cudaMemcpy(memory, values, count * sizeof(float), cudaMemcpyHostToDevice));
  return memory;
}

static void launch(const char* workload, const float* a, const float* b, float* out, int size) {
  if (!strcmp(workload, "matmul")) {
    matmul<<<dim3(size / kTile, size / kTile), dim3(kTile, kTile)>>>(a, b, out, size);
  } else if (!strcmp(workload, "reduction")) {
    reduction<<<size / kBlock, kBlock>>>(a, out);
  } else {
    elementwise<<<size / kBlock, kBlock>>>(a, b, out, size);
  }
  check(cudaDeviceSynchronize());
}

static void measure_memory(long gibibytes) {
  constexpr long kUsed = (1 << 20) / sizeof(float);
  const float* a = on_device(kUsed, make_input(kUsed, 7));
  launch("elementwise", a, a, on_device((gibibytes << 30) / sizeof(float)), kUsed);
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld 0\n", usage.ru_maxrss);
}

static void measure_time(const char* workload, int size) {
  const bool first_only = !strcmp(workload, "launch");
  const clockid_t clock = first_only ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
  const long count = strcmp(workload, "matmul") ? size : long(size) * size;
  const long results = strcmp(workload, "reduction") ? count : count / kBlock;
  const float* a = on_device(count, make_input(count, 7));
  const float* b = on_device(count, make_input(count, 5));
  float* out = on_device(results);
  double best = 1e9;
  for (int repeat = 0; repeat < (first_only ? 1 : kRepeats); ++repeat) {
    const double start = seconds_on(clock);
    launch(workload, a, b, out, size);
    const double taken = seconds_on(clock) - start;
    if (taken < best) best = taken;
  }
  float* values = make_input(results, 1);
  check(cudaMemcpy(values, out, results * sizeof(float), cudaMemcpyDeviceToHost));
  print_result(best, values, results);
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  strcmp(argv[1], "memory") ? measure_time(argv[1], atoi(argv[2])) : measure_memory(atoi(argv[2]));
  return 0;
}
