// RMSNorm: out = x * scale * weight, where scale = 1 / sqrt(mean(x^2) + eps) over each row.
// One block works on one row.
#include "dtype.cuh"

namespace rmsnorm {
namespace {

constexpr int kThreads = 128;
constexpr int kWarpSize = 32;
constexpr int kWarps = kThreads / kWarpSize;

// Gives every thread the sum over the block: shuffles within a warp, shared memory between warps.
__device__ float block_sum(float value) {
  __shared__ float warp_sums[kWarps];
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xffffffff, value, distance);
  }
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  float sum = 0;
  for (int warp = 0; warp < kWarps; ++warp) sum += warp_sums[warp];
  __syncthreads();  // The next call reuses warp_sums.
  return sum;
}

template <typename T>
__device__ float scale_of(const T* row, int64_t width, float eps) {
  float squares = 0;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) squares += load(row[i]) * load(row[i]);
  return rsqrtf(block_sum(squares) / width + eps);
}

template <typename T>
__global__ void rms_norm_kernel(const T* x, const T* weight, int64_t width, float eps, T* out) {
  const int64_t row = blockIdx.x * width;
  const float scale = scale_of(x + row, width, eps);
  for (int64_t i = threadIdx.x; i < width; i += kThreads) {
    store(out[row + i], load(x[row + i]) * scale * load(weight[i]));
  }
}

// With n = x * scale and g = grad * weight:  grad_x = scale * (g - n * mean(g * n)).
template <typename T>
__global__ void rms_norm_grad_kernel(const T* grad, const T* x, const T* weight, int64_t width,
                                     float eps, T* grad_x, float* grad_weight) {
  const int64_t row = blockIdx.x * width;
  const float scale = scale_of(x + row, width, eps);
  float dot = 0;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) {
    dot += load(grad[row + i]) * load(weight[i]) * load(x[row + i]) * scale;
  }
  const float mean = block_sum(dot) / width;
  for (int64_t i = threadIdx.x; i < width; i += kThreads) {
    const float normed = load(x[row + i]) * scale;
    const float upstream = load(grad[row + i]);
    store(grad_x[row + i], scale * (upstream * load(weight[i]) - normed * mean));
    atomicAdd(&grad_weight[i], upstream * normed);
  }
}

}  // namespace

void rms_norm_forward(const Launch& launch, const void* x, const void* weight, float eps,
                      void* out) {
  dispatch(launch.dtype, [&](auto element) {
    using T = decltype(element);
    rms_norm_kernel<<<launch.rows, kThreads, 0, launch.stream>>>(
        static_cast<const T*>(x), static_cast<const T*>(weight), launch.width, eps,
        static_cast<T*>(out));
  });
}

void rms_norm_backward(const Launch& launch, const void* grad, const void* x, const void* weight,
                       float eps, void* grad_x, float* grad_weight) {
  dispatch(launch.dtype, [&](auto element) {
    using T = decltype(element);
    rms_norm_grad_kernel<<<launch.rows, kThreads, 0, launch.stream>>>(
        static_cast<const T*>(grad), static_cast<const T*>(x), static_cast<const T*>(weight),
        launch.width, eps, static_cast<T*>(grad_x), grad_weight);
  });
}

}  // namespace rmsnorm
