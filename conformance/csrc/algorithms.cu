// Device-wide algorithms of CUB and Thrust.
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
#include <thrust/unique.h>

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <cub/device/device_transform.cuh>

#include "common.cuh"

template <class Algorithm>
cudaError_t with_scratch(cudaStream_t stream, Algorithm algorithm) {
  void* scratch = nullptr;
  size_t bytes = 0;
  if (const cudaError_t error = algorithm(scratch, bytes)) return error;
  if (const cudaError_t error = cudaMallocAsync(&scratch, bytes, stream)) return error;
  if (const cudaError_t error = algorithm(scratch, bytes)) return error;
  return cudaFreeAsync(scratch, stream);
}

#define CUB(algorithm, ...)                                     \
  with_scratch(stream, [&](void* scratch, size_t& bytes) {      \
    return cub::algorithm(scratch, bytes, __VA_ARGS__, stream); \
  })

struct IsOdd {
  __device__ bool operator()(int value) const { return value & 1; }
};

struct ByLastByte {
  __device__ bool operator()(int a, int b) const { return (a & 255) < (b & 255); }
};

struct Difference {
  __device__ int operator()(int a, int b) const { return a - b; }
};

EXPORT cudaError_t subtract(const int* a, const int* b, int* out, int count, cudaStream_t stream) {
  const auto inputs = cuda::std::make_tuple(a, b);
  return cub::DeviceTransform::Transform(inputs, out, count, Difference(), stream);
}

EXPORT cudaError_t sum(const int* in, int* out, int count, cudaStream_t stream) {
  return CUB(DeviceReduce::Sum, in, out, count);
}

EXPORT cudaError_t running_sum(const int* in, int* out, int count, cudaStream_t stream) {
  return CUB(DeviceScan::InclusiveSum, in, out, count);
}

EXPORT cudaError_t radix_sort(const float* in, float* out, int count, cudaStream_t stream) {
  return CUB(DeviceRadixSort::SortKeys, in, out, count, 0, 32);
}

EXPORT cudaError_t select_odd(const int* in, int* out, int* kept, int count, cudaStream_t stream) {
  return CUB(DeviceSelect::If, in, out, kept, count, IsOdd());
}

EXPORT cudaError_t histogram(const int* in, int* out, int bins, int limit, int count,
                             cudaStream_t stream) {
  return CUB(DeviceHistogram::HistogramEven, in, out, bins + 1, 0, limit, count);
}

EXPORT cudaError_t segmented_reduce(const int* in, int* out, const int* offsets, int segments,
                                    cudaStream_t stream) {
  return CUB(DeviceSegmentedReduce::Sum, in, out, segments, offsets, offsets + 1);
}

EXPORT cudaError_t merge_sort(int* values, int count, cudaStream_t stream) {
  thrust::stable_sort(thrust::cuda::par.on(stream), values, values + count, ByLastByte());
  return cudaGetLastError();
}

EXPORT cudaError_t unique(int* values, int* kept, int count, cudaStream_t stream) {
  const int length = thrust::unique(thrust::cuda::par.on(stream), values, values + count) - values;
  return cudaMemcpyAsync(kept, &length, sizeof length, cudaMemcpyHostToDevice, stream);
}
