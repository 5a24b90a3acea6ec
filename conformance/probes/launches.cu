// Which launches the card takes, and what it says of a kernel.
#include "probe.cuh"

__global__ void idle() {}
__global__ void __launch_bounds__(128) bounded() {}

__global__ void with_tile(int* out) {
  __shared__ int tile[1000];
  tile[threadIdx.x % 1000] = 1;
  __syncthreads();
  if (out) *out = tile[7];
}

// Keeps kCount values in registers at once.
template <int kCount>
__global__ void hungry(volatile float* memory) {
  if (!memory) return;
  float values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = memory[i];
#pragma unroll
  for (int i = 0; i < kCount; ++i) memory[i] = values[kCount - 1 - i];
}

__constant__ int table[100];
__global__ void with_local_array(int* out, int at) {
  int values[64];
  for (int i = 0; i < 64; ++i) values[(i * at) & 63] = table[i];
  if (out) *out = values[at & 63];
}

template <class Kernel>
cudaError_t launch(Kernel* kernel, dim3 grid, dim3 block, size_t shared = 0) {
  void* nothing = nullptr;
  void* arguments[] = {&nothing, &nothing};
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, nullptr);
}

template <class Kernel>
cudaError_t allow_shared(Kernel* kernel, int bytes) {
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

PROBE(sizes) {
  SEE(launch(idle, 0, 1));
  SEE(launch(idle, 1, 0));
  SEE(launch(idle, 1, 1024));
  SEE(launch(idle, 1, 1025));
  SEE(launch(idle, 1, dim3(32, 33)));
  SEE(launch(idle, 1, dim3(1, 1, 64)));
  SEE(launch(idle, 1, dim3(1, 1, 65)));
  SEE(launch(idle, dim3(1, 65535), 1));
  SEE(launch(idle, dim3(1, 65536), 1));
  SEE(launch(idle, dim3(1, 1, 65536), 1));
  SEE(launch(idle, 1u << 31, 1));
  SEE(launch(bounded, 1, 128));
  SEE(launch(bounded, 1, 129));
  SEE(launch(sizes, 1, 1));
  SEE(cudaLaunchKernel(nullptr, 1, 1, nullptr, 0, nullptr));
  idle<<<0, 1>>>();
  see("<<<0, 1>>>", cudaGetLastError());
  idle<<<1, 1025>>>();
  see("<<<1, 1025>>>", cudaGetLastError());
  idle<<<1, 1, 49153>>>();
  see("<<<1, 1, 49153>>>", cudaGetLastError());
  bounded<<<1, 129>>>();
  see("bounded<<<1, 129>>>", cudaGetLastError());
  SEE(cudaDeviceSynchronize());
}

PROBE(shared_memory) {
  int most;
  MUST(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
  SEE(launch(idle, 1, 1, 49152));
  SEE(launch(idle, 1, 1, 49153));
  SEE(launch(with_tile, 1, 1, 49152 - 4000));
  SEE(launch(with_tile, 1, 1, 49153 - 4000));
  SEE(allow_shared(idle, 101376));
  SEE(allow_shared(idle, -1));
  SEE(allow_shared(idle, most + 1));
  SEE(allow_shared(idle, most));
  SEE(launch(idle, 1, 1, most));
  SEE(launch(idle, 1, 1, most + 1));
  SEE(allow_shared(with_tile, most - 3999));
  SEE(allow_shared(with_tile, most - 4000));
  SEE(allow_shared(idle, 100));
  SEE(launch(idle, 1, 1, 101));
  SEE(cudaDeviceSynchronize());
}

template <class Kernel>
void describe(const std::string& name, Kernel* kernel) {
  cudaFuncAttributes attributes;
  MUST(cudaFuncGetAttributes(&attributes, kernel));
#define FIELD(field) see(name + " " #field, attributes.field)
  FIELD(numRegs), FIELD(maxThreadsPerBlock), FIELD(sharedSizeBytes), FIELD(localSizeBytes);
  FIELD(maxDynamicSharedSizeBytes), FIELD(ptxVersion), FIELD(binaryVersion);
  FIELD(preferredShmemCarveout);
  std::vector<int> resident;
  for (int threads : {1, 32, 96, 128, 160, 256, 288, 384, 512, 640, 1024}) {
    for (int shared : {0, 9000, 40000}) {
      MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident.emplace_back(), kernel, threads,
                                                         shared));
    }
  }
  see(name + " occupancy", resident);
  int grid, block;
  MUST(cudaOccupancyMaxPotentialBlockSize(&grid, &block, kernel));
  see(name + " best grid and block", std::vector{grid, block});
  see(name + " at its most threads", launch(kernel, 1, attributes.maxThreadsPerBlock));
  see(name + " at one more", launch(kernel, 1, attributes.maxThreadsPerBlock + 1));
}

PROBE(kernels) {
  describe("idle", idle);
  describe("bounded", bounded);
  describe("with_tile", with_tile);
  describe("with_local_array", with_local_array);
  describe("hungry<30>", hungry<30>);
  describe("hungry<70>", hungry<70>);
  describe("hungry<100>", hungry<100>);
  describe("hungry<190>", hungry<190>);
  hungry<190><<<1, 1024>>>(nullptr);
  see("hungry<190><<<1, 1024>>>", cudaGetLastError());
  SEE(cudaDeviceSynchronize());
}

PROBE(cooperative) {
  int each, multiprocessors;
  MUST(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, hungry<100>, 64, 0));
  MUST(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  void* nothing = nullptr;
  void* arguments[] = {&nothing};
  const auto with_blocks = [&](int blocks) {
    return cudaLaunchCooperativeKernel(hungry<100>, blocks, 64, arguments);
  };
  SEE(with_blocks(each * multiprocessors));
  SEE(with_blocks(each * multiprocessors + 1));
  SEE(with_blocks(0));
  SEE(cudaDeviceSynchronize());
}
