// Shows the cuda tensors of one operator call to a CPU kernel, and brings its results back.
#pragma once

#include <string>
#include <vector>

#include "bridge/operators/arguments.h"

namespace bridge {

at::Tensor TensorLike(const at::Tensor& model, c10::Storage storage, c10::DispatchKey backend);

class CpuViews {
 public:
  // With kScratch, views are of zeroes of their own, and no byte of the device is read or written.
  enum class Memory { kDevice, kScratch };

  // A fault says that `user` used the memory.
  CpuViews(c10::Device device, std::string user, Memory memory = Memory::kDevice)
      : device_(device), user_(std::move(user)), memory_(memory) {}

  // Views share memory with the originals, and alias each other as the originals do.
  c10::IValue ToCpu(const c10::IValue& argument);
  at::Tensor ViewOf(const at::Tensor& tensor);
  // Applies to the originals what the kernel did to the shapes of the views, as `out=` does.
  void CarryBackResizes();
  // Whether the kernel has left each view in its original's memory, with its shape.
  bool AreAllInPlace() const;
  // A view becomes its original again. Anything else is copied to the device.
  c10::IValue ToDevice(const c10::IValue& result);
  // Whether a tensor from ToDevice is such a copy.
  bool IsNew(const at::Tensor& tensor) const;

 private:
  struct StoragePair {
    c10::Storage cuda;
    c10::Storage cpu;
    const void* shared_bytes;  // If `cpu` no longer points here, it has been reallocated.
    bool is_new;
  };
  struct TensorPair {
    at::Tensor cuda;
    at::Tensor cpu;
  };

  void* HostPointer(const void* address, size_t bytes) const;
  c10::DataPtr CopyToDevice(const c10::Storage& source, c10::Device device) const;
  c10::Storage ViewOf(const c10::Storage& storage);
  at::Tensor OnDevice(const at::Tensor& tensor);
  c10::Storage OnDevice(const c10::Storage& storage);

  c10::Device device_;
  std::string user_;
  Memory memory_;
  std::vector<StoragePair> storages_;
  std::vector<TensorPair> tensors_;
};

}  // namespace bridge
