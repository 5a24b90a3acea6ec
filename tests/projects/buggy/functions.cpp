// Ways into the same unguarded launch. Tensors are plain objects here, which compiles faster.
#include <c10/cuda/CUDAStream.h>
#include <pybind11/pybind11.h>

#include "kernels.h"

namespace py = pybind11;

namespace {

void add_one_at(uintptr_t address, int count) {
  launch("unguarded_function", reinterpret_cast<float*>(address), count,
         c10::cuda::getCurrentCUDAStream());
}

py::object add_one(py::object x) {
  add_one_at(x.attr("data_ptr")().cast<uintptr_t>(), x.attr("numel")().cast<int>());
  return x;
}

struct Adder {
  Adder() = default;
  explicit Adder(py::object x) { add_one(x); }
  py::object add(py::object x) { return add_one(x); }
};

struct Counter {
  virtual ~Counter() = default;
  virtual int count() { return 1; }
};

struct OverridableCounter : Counter {
  int count() override { PYBIND11_OVERRIDE(int, Counter, count); }
};

}  // namespace

extern "C" __attribute__((visibility("default"))) void add_one_in_c(float* x, int count) {
  add_one_at(reinterpret_cast<uintptr_t>(x), count);
}

PYBIND11_MODULE(_C, module) {
  module.def("add_one_unguarded", add_one, py::arg("x"));
  module.def("add_one_at", add_one_at);
  module.def("add_one_to_item", [](py::object items, py::object key) { add_one(items[key]); });
  py::class_<Adder>(module, "Adder")
      .def(py::init<>())
      .def(py::init<py::object>())
      .def("add", &Adder::add)
      .def("_add", &Adder::add)
      .def_static("add_statically", add_one);
  py::class_<Counter, OverridableCounter>(module, "Counter")
      .def(py::init<>())
      .def("count", &Counter::count);
}
