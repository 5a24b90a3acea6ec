#include "bridge/allocator.h"

#include <c10/cuda/CUDACachingAllocator.h>

#include "control.h"

namespace bridge {
namespace {

struct ExactBlock {
  ~ExactBlock() { cudaFree(data); }

  c10::DataPtr counterweight;
  void* data;
};

class ExactBlockAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr counterweight = c10::cuda::CUDACachingAllocator::get()->allocate(bytes);
    if (bytes == 0) return counterweight;
    void* data = gpubuild_mock_allocate_uncounted(bytes);
    TORCH_CHECK_WITH(OutOfMemoryError, data, "mock CUDA: this machine has no room for ", bytes,
                     " bytes");
    const c10::Device device = counterweight.device();
    auto release = [](void* block) { delete static_cast<ExactBlock*>(block); };
    return {data, new ExactBlock{std::move(counterweight), data}, release, device};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    C10_CUDA_CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice));
  }
};

}  // namespace

c10::Allocator* ExactAllocator() {
  static auto* allocator = new ExactBlockAllocator;
  return allocator;
}

}  // namespace bridge
