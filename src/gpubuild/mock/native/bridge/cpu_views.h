// Shows the cuda tensors of one operator call to a CPU kernel, and brings its results back.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <vector>

namespace bridge {

// By its elements: a list that TorchScript made need not have the type that C++ would give it.
bool IsListOfTensors(const c10::IValue& value);

class CpuViews {
 public:
  explicit CpuViews(c10::Device device) : device_(device) {}

  // Views share memory with the originals, and alias each other as the originals do.
  c10::IValue ToCpu(const c10::IValue& argument);
  // Applies to the originals what the kernel did to the shapes of the views, as `out=` does.
  void CarryBackResizes();
  // A view becomes its original again. Anything else is copied to the device.
  c10::IValue ToDevice(const c10::IValue& result);

 private:
  struct StoragePair {
    c10::Storage cuda;
    c10::Storage cpu;
    const void* shared_bytes;  // If `cpu` no longer points here, it has been reallocated.
  };
  struct TensorPair {
    at::Tensor cuda;
    at::Tensor cpu;
  };

  at::Tensor ViewOf(const at::Tensor& tensor);
  c10::Storage ViewOf(const c10::Storage& storage);
  at::Tensor OnDevice(const at::Tensor& tensor);
  c10::Storage OnDevice(const c10::Storage& storage);

  c10::Device device_;
  std::vector<StoragePair> storages_;
  std::vector<TensorPair> tensors_;
};

}  // namespace bridge
