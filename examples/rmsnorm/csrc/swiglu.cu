// SwiGLU: out = gate * sigmoid(gate) * up. One thread works on one element.
#include "dtype.cuh"

namespace rmsnorm {
namespace {

constexpr int kThreads = 256;

unsigned blocks_for(int64_t count) { return (count + kThreads - 1) / kThreads; }

__device__ int64_t element_index() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

__device__ float sigmoid(float value) { return 1 / (1 + expf(-value)); }

template <typename T>
__global__ void swiglu_kernel(const T* gate, const T* up, int64_t count, T* out) {
  const int64_t i = element_index();
  if (i >= count) return;
  const float g = load(gate[i]);
  store(out[i], g * sigmoid(g) * load(up[i]));
}

template <typename T>
__global__ void swiglu_grad_kernel(const T* grad, const T* gate, const T* up, int64_t count,
                                   T* grad_gate, T* grad_up) {
  const int64_t i = element_index();
  if (i >= count) return;
  const float g = load(gate[i]);
  const float s = sigmoid(g);
  store(grad_gate[i], load(grad[i]) * load(up[i]) * s * (1 + g * (1 - s)));
  store(grad_up[i], load(grad[i]) * g * s);
}

}  // namespace

void swiglu_forward(const Launch& launch, const void* gate, const void* up, void* out) {
  const int64_t count = launch.rows * launch.width;
  dispatch(launch.dtype, [&](auto element) {
    using T = decltype(element);
    swiglu_kernel<<<blocks_for(count), kThreads, 0, launch.stream>>>(
        static_cast<const T*>(gate), static_cast<const T*>(up), count, static_cast<T*>(out));
  });
}

void swiglu_backward(const Launch& launch, const void* grad, const void* gate, const void* up,
                     void* grad_gate, void* grad_up) {
  const int64_t count = launch.rows * launch.width;
  dispatch(launch.dtype, [&](auto element) {
    using T = decltype(element);
    swiglu_grad_kernel<<<blocks_for(count), kThreads, 0, launch.stream>>>(
        static_cast<const T*>(grad), static_cast<const T*>(gate), static_cast<const T*>(up), count,
        static_cast<T*>(grad_gate), static_cast<T*>(grad_up));
  });
}

}  // namespace rmsnorm
