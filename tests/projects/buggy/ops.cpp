// Operators that add one in place, each with at most one mistake.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include "kernels.h"

namespace {

at::Tensor run(const char* kernel, const at::Tensor& x) {
  launch(kernel, x.data_ptr<float>(), x.numel(), c10::cuda::getCurrentCUDAStream());
  return x;
}

at::Tensor guarded(const at::Tensor& x, std::string kernel) {
  const c10::cuda::CUDAGuard guard(x.device());
  return run(kernel.c_str(), x);
}

at::Tensor unguarded(const at::Tensor& x) { return run("unguarded", x); }

at::Tensor widening(const at::Tensor& x) {
  return guarded(x.as_strided({2 * x.numel()}, {1}), "add_one");
}

at::Tensor on_default_stream(const at::Tensor& x) {
  const c10::cuda::CUDAGuard guard(x.device());
  launch("on_default_stream", x.data_ptr<float>(), x.numel(), nullptr);
  return x;
}

at::Tensor on_current_device(const at::Tensor& x) { return at::empty(x.sizes(), at::kCUDA).fill_(1); }

at::Tensor leaking(const at::Tensor& x) {
  const c10::cuda::CUDAGuard guard(x.device());
  void* workspace;
  cudaMalloc(&workspace, 1000);
  return run("add_one", x);
}

at::Tensor made_on(const at::Tensor& x, at::Device device) {
  return at::empty(x.sizes(), device).fill_(1);
}

at::Tensor refusing(const at::Tensor& x) {
  TORCH_CHECK(x.get_device() == c10::cuda::current_device(), "x is on another GPU");
  return run("add_one", x);
}

at::Tensor exiting(const at::Tensor& x) {
  guarded(x, "overrun");
  if (cudaDeviceSynchronize() != cudaSuccess) std::exit(1);
  return x;
}

}  // namespace

TORCH_LIBRARY(buggy, library) {
  library.def("guarded(Tensor(a!) x, str kernel) -> Tensor(a!)", guarded);
  library.def("unguarded(Tensor(a!) x) -> Tensor(a!)", unguarded);
  library.def("widening(Tensor(a!) x) -> Tensor(a!)", widening);
  library.def("on_default_stream(Tensor(a!) x) -> Tensor(a!)", on_default_stream);
  library.def("on_current_device(Tensor x) -> Tensor", on_current_device);
  library.def("leaking(Tensor(a!) x) -> Tensor(a!)", leaking);
  library.def("made_on(Tensor x, Device device) -> Tensor", made_on);
  library.def("refusing(Tensor(a!) x) -> Tensor(a!)", refusing);
  library.def("exiting(Tensor(a!) x) -> Tensor(a!)", exiting);
}

TORCH_LIBRARY_IMPL(buggy_declared, CUDA, library) { library.impl("unguarded", unguarded); }
