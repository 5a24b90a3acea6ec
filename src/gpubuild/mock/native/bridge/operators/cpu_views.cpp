#include "bridge/operators/cpu_views.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <cstring>

#include "bridge/unsupported.h"
#include "control.h"

namespace bridge {
namespace {

void CopyShape(const at::Tensor& from, const at::Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

// calloc maps large blocks lazily, so what the kernel does not touch costs nothing.
c10::DataPtr Zeroes(size_t bytes) {
  void* const data = calloc(bytes + 1, 1);
  if (!data) ThrowUnsupported("this machine has no room for a copy of an operator's tensors");
  return {data, data, free, c10::kCPU};
}

}  // namespace

at::Tensor TensorLike(const at::Tensor& model, c10::Storage storage, c10::DispatchKey backend) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(backend), model.dtype());
  CopyShape(model, tensor);
  tensor._set_conj(model.is_conj());
  tensor._set_neg(model.is_neg());
  if (model._is_zerotensor()) tensor._set_zero(true);
  return tensor;
}

c10::IValue CpuViews::ToCpu(const c10::IValue& argument) {
  if (argument.isDevice() && argument.toDevice().is_cuda()) return c10::Device(c10::kCPU);
  return MapTensors(argument, [this](const at::Tensor& tensor) { return ViewOf(tensor); });
}

c10::IValue CpuViews::ToDevice(const c10::IValue& result) {
  return MapTensors(result, [this](const at::Tensor& tensor) { return OnDevice(tensor); });
}

void CpuViews::CarryBackResizes() {
  for (StoragePair& pair : storages_) {
    if (pair.cpu.data() == pair.shared_bytes) continue;
    pair.cuda.set_data_ptr_noswap(CopyToDevice(pair.cpu, pair.cuda.device()));
    pair.cuda.set_nbytes(pair.cpu.nbytes());
  }
  for (const auto& [cuda, cpu] : tensors_) {
    c10::Storage storage = OnDevice(cpu.storage());
    if (!storage.is_alias_of(cuda.storage()))
      cuda.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
    if (!HaveSameShape(cpu, cuda)) CopyShape(cpu, cuda);
    if (cpu.is_conj() != cuda.is_conj()) cuda._set_conj(cpu.is_conj());
  }
}

bool CpuViews::AreAllInPlace() const {
  const auto kept_memory = [](const StoragePair& pair) {
    return pair.cpu.data() == pair.shared_bytes;
  };
  const auto kept_shape = [](const TensorPair& pair) { return HaveSameShape(pair.cpu, pair.cuda); };
  return std::ranges::all_of(storages_, kept_memory) && std::ranges::all_of(tensors_, kept_shape);
}

bool CpuViews::IsNew(const at::Tensor& tensor) const {
  return tensor.has_storage() && std::ranges::any_of(storages_, [&](const StoragePair& pair) {
           return pair.is_new && pair.cuda.is_alias_of(tensor.storage());
         });
}

void* CpuViews::HostPointer(const void* address, size_t bytes) const {
  if (!address || bytes == 0) return nullptr;
  void* host = gpubuild_mock_host_pointer(address, bytes, user_.c_str());
  TORCH_CHECK(host, "mock CUDA: the memory of a cuda tensor cannot be used");
  return host;
}

c10::DataPtr CpuViews::CopyToDevice(const c10::Storage& source, c10::Device device) const {
  c10::DeviceGuard guard(device);
  const size_t bytes = source.nbytes();
  c10::DataPtr copy = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
  if (bytes == 0 || memory_ == Memory::kScratch) return copy;
  memcpy(HostPointer(copy.get(), bytes), source.data(), bytes);
  gpubuild_mock_note_write(copy.get(), bytes);
  return copy;
}

at::Tensor CpuViews::ViewOf(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cuda()) return tensor;
  for (const auto& [cuda, cpu] : tensors_) {
    if (cuda.is_same(tensor)) return cpu;
  }
  // A storage can be shrunk under its tensors, and the CPU kernel would then corrupt the heap.
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  TORCH_CHECK(tensor.numel() == 0 || tensor._is_zerotensor() || needed <= tensor.storage().nbytes(),
              "mock CUDA: a tensor spans ", needed, " bytes, but its storage has ",
              tensor.storage().nbytes());
  tensors_.push_back({tensor, TensorLike(tensor, ViewOf(tensor.storage()), c10::DispatchKey::CPU)});
  return tensors_.back().cpu;
}

c10::Storage CpuViews::ViewOf(const c10::Storage& storage) {
  for (const StoragePair& pair : storages_) {
    if (pair.cuda.is_alias_of(storage)) return pair.cpu;
  }
  void* host = HostPointer(storage.mutable_data(), storage.nbytes());
  c10::DataPtr data = host && memory_ == Memory::kScratch ? Zeroes(storage.nbytes())
                                                          : c10::DataPtr(host, c10::kCPU);
  c10::Storage view(c10::Storage::use_byte_size_t(), storage.nbytes(), std::move(data),
                    c10::GetCPUAllocator(), storage.resizable());
  storages_.push_back({storage, view, view.data(), /*is_new=*/false});
  return view;
}

at::Tensor CpuViews::OnDevice(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu()) return tensor;
  for (const auto& [cuda, cpu] : tensors_) {
    if (cpu.is_same(tensor)) return cuda;
  }
  if (tensor.is_quantized()) ThrowUnsupported("quantized cuda tensors");
  if (tensor.layout() != c10::kStrided || tensor.is_nested()) return tensor.to(device_);
  return TensorLike(tensor, OnDevice(tensor.storage()), c10::DispatchKey::CUDA);
}

c10::Storage CpuViews::OnDevice(const c10::Storage& storage) {
  for (const StoragePair& pair : storages_) {
    if (pair.cpu.is_alias_of(storage)) return pair.cuda;
  }
  c10::Storage copy(c10::Storage::use_byte_size_t(), storage.nbytes(),
                    CopyToDevice(storage, device_), c10::cuda::CUDACachingAllocator::get(),
                    /*resizable=*/true);
  storages_.push_back({copy, storage, storage.data(), /*is_new=*/true});
  return copy;
}

}  // namespace bridge
