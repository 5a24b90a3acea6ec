#include <cstring>

#include "kernels.h"

namespace buggy {

template <typename T>
__global__ void add_one(T* x) {
  x[threadIdx.x] += 1;
}

template __global__ void add_one(double*);

__global__ void unguarded(float* x) { x[threadIdx.x] += 1; }

__global__ void unguarded_function(float* x) { x[threadIdx.x] += 1; }

__global__ void on_default_stream(float* x) { x[threadIdx.x] += 1; }

__global__ void overrun(float* x) {
  const bool is_last = threadIdx.x + 1 == blockDim.x;
  const float next = reinterpret_cast<volatile float*>(x)[threadIdx.x + is_last];  // OVERRUN
  x[threadIdx.x] += next == 12345 ? 2 : 1;
}

// The first thread happens to run first, so the values come out right.
__global__ void racing(float* x) {
  __shared__ volatile float tile[64];
  tile[threadIdx.x] = 1;
  x[threadIdx.x] += tile[0];  // RACE
}

__global__ void skipping_barrier(float* x) {
  if (threadIdx.x < 16) __syncthreads();
  x[threadIdx.x] += 1;
  __syncthreads();
}

__global__ void endless(float* x) {
  while (reinterpret_cast<volatile float*>(x)[0] == 0) {
  }
}

__global__ void never_launched(float* x) { *x = 0; }

}  // namespace buggy

void launch(const char* name, float* x, int count, cudaStream_t stream) {
  using namespace buggy;
  const struct {
    const char* name;
    void (*kernel)(float*);
  } kernels[] = {{"add_one", add_one<float>},
                 {"unguarded", unguarded},
                 {"unguarded_function", unguarded_function},
                 {"on_default_stream", on_default_stream},
                 {"overrun", overrun},
                 {"racing", racing},
                 {"skipping_barrier", skipping_barrier},
                 {"endless", endless}};
  for (const auto& known : kernels) {
    if (!strcmp(known.name, name)) known.kernel<<<1, count, 0, stream>>>(x);
  }
}
