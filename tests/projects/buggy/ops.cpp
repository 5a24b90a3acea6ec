// Operators that add one in place, each with at most one mistake.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <Python.h>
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

PyObject* add_one_unguarded(PyObject*, PyObject* tensor) {
  const auto ask = [&](const char* method) {
    PyObject* answer = PyObject_CallMethod(tensor, method, nullptr);
    const long long number = PyLong_AsLongLong(answer);
    Py_DECREF(answer);
    return number;
  };
  launch("unguarded_function", reinterpret_cast<float*>(ask("data_ptr")), ask("numel"),
         c10::cuda::getCurrentCUDAStream());
  return Py_NewRef(tensor);
}

PyMethodDef functions[] = {{"add_one_unguarded", add_one_unguarded, METH_O, nullptr}, {}};
PyModuleDef module = {PyModuleDef_HEAD_INIT, "buggy._C", nullptr, -1, functions};

}  // namespace

TORCH_LIBRARY(buggy, library) {
  library.def("guarded(Tensor(a!) x, str kernel) -> Tensor(a!)", guarded);
  library.def("unguarded(Tensor(a!) x) -> Tensor(a!)", unguarded);
  library.def("on_default_stream(Tensor(a!) x) -> Tensor(a!)", on_default_stream);
  library.def("on_current_device(Tensor x) -> Tensor", on_current_device);
  library.def("leaking(Tensor(a!) x) -> Tensor(a!)", leaking);
}

PyMODINIT_FUNC PyInit__C() { return PyModule_Create(&module); }
