// Checks arguments, allocates results, and registers the kernels as torch.ops.rmsnorm.*.
#include <Python.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/macros.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <tuple>

#include "kernels.h"

namespace rmsnorm {
namespace {

using torch::headeronly::ScalarType;
using torch::stable::contiguous;
using torch::stable::empty_like;
using torch::stable::Tensor;

Dtype dtype_of(const Tensor& tensor) {
  if (tensor.scalar_type() == ScalarType::Half) return Dtype::kHalf;
  if (tensor.scalar_type() == ScalarType::BFloat16) return Dtype::kBFloat16;
  STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float, "expected float, half or bfloat16");
  return Dtype::kFloat;
}

// Runs `kernel` on x's GPU, which need not be the current one, and on torch's current stream.
template <typename Kernel>
void launch_over(const Tensor& x, Kernel kernel) {
  const Dtype dtype = dtype_of(x);
  if (x.numel() == 0) return;  // A grid of no blocks is an error.
  const torch::stable::accelerator::DeviceGuard guard(x.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(x.get_device_index(), &stream));
  const int64_t width = x.dim() == 0 ? 1 : x.size(-1);
  kernel(Launch{dtype, x.numel() / width, width, static_cast<cudaStream_t>(stream)});
  STD_CUDA_KERNEL_LAUNCH_CHECK();
}

void check_same_kind(const Tensor& a, const Tensor& b) {
  STD_TORCH_CHECK(a.device() == b.device(), "expected tensors on the same device");
  STD_TORCH_CHECK(a.scalar_type() == b.scalar_type(), "expected tensors of the same dtype");
}

void check_alike(const Tensor& a, const Tensor& b) {
  check_same_kind(a, b);
  STD_TORCH_CHECK(a.sizes().equals(b.sizes()), "expected tensors of the same shape");
}

void check_weight(const Tensor& x, const Tensor& weight) {
  check_same_kind(x, weight);
  STD_TORCH_CHECK(x.dim() > 0 && weight.dim() == 1 && weight.size(0) == x.size(-1),
                  "expected one weight for each element of x's last dimension");
}

Tensor rms_norm(Tensor x, Tensor weight, double eps) {
  check_weight(x, weight);
  x = contiguous(x);
  weight = contiguous(weight);
  Tensor out = empty_like(x);
  launch_over(x, [&](const Launch& launch) {
    rms_norm_forward(launch, x.data_ptr(), weight.data_ptr(), eps, out.data_ptr());
  });
  return out;
}

std::tuple<Tensor, Tensor> rms_norm_grad(Tensor grad, Tensor x, Tensor weight, double eps) {
  check_weight(x, weight);
  check_alike(x, grad);
  grad = contiguous(grad);
  x = contiguous(x);
  weight = contiguous(weight);
  Tensor grad_x = empty_like(x);
  Tensor grad_weight = torch::stable::new_zeros(weight, weight.sizes(), ScalarType::Float);
  launch_over(x, [&](const Launch& launch) {
    rms_norm_backward(launch, grad.data_ptr(), x.data_ptr(), weight.data_ptr(), eps,
                      grad_x.data_ptr(), grad_weight.mutable_data_ptr<float>());
  });
  return {grad_x, torch::stable::to(grad_weight, weight.scalar_type())};
}

Tensor swiglu(Tensor gate, Tensor up) {
  check_alike(gate, up);
  gate = contiguous(gate);
  up = contiguous(up);
  Tensor out = empty_like(gate);
  launch_over(gate, [&](const Launch& launch) {
    swiglu_forward(launch, gate.data_ptr(), up.data_ptr(), out.data_ptr());
  });
  return out;
}

std::tuple<Tensor, Tensor> swiglu_grad(Tensor grad, Tensor gate, Tensor up) {
  check_alike(gate, up);
  check_alike(gate, grad);
  grad = contiguous(grad);
  gate = contiguous(gate);
  up = contiguous(up);
  Tensor grad_gate = empty_like(gate);
  Tensor grad_up = empty_like(up);
  launch_over(gate, [&](const Launch& launch) {
    swiglu_backward(launch, grad.data_ptr(), gate.data_ptr(), up.data_ptr(), grad_gate.data_ptr(),
                    grad_up.data_ptr());
  });
  return {grad_gate, grad_up};
}

}  // namespace

STABLE_TORCH_LIBRARY(rmsnorm, library) {
  library.def("rms_norm(Tensor x, Tensor weight, float eps) -> Tensor");
  library.def("rms_norm_grad(Tensor grad, Tensor x, Tensor weight, float eps) -> (Tensor, Tensor)");
  library.def("swiglu(Tensor gate, Tensor up) -> Tensor");
  library.def("swiglu_grad(Tensor grad, Tensor gate, Tensor up) -> (Tensor, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(rmsnorm, CUDA, library) {
  library.impl("rms_norm", TORCH_BOX(&rms_norm));
  library.impl("rms_norm_grad", TORCH_BOX(&rms_norm_grad));
  library.impl("swiglu", TORCH_BOX(&swiglu));
  library.impl("swiglu_grad", TORCH_BOX(&swiglu_grad));
}

}  // namespace rmsnorm

// An empty module: importing it loads this library, which registers the operators above.
PyMODINIT_FUNC PyInit__C() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, nullptr};
  return PyModule_Create(&module);
}
