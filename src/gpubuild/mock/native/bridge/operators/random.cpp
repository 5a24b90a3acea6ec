#include "bridge/operators/random.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>

#include "control.h"

namespace bridge {
namespace {

constexpr uint64_t kOffsetOfCall = 4;

uint64_t ReadFromDevice(const int64_t* address) {
  const void* host = gpubuild_mock_host_pointer(address, sizeof *address, "a graph's generator");
  TORCH_CHECK(host, "mock CUDA: the state of a graph's generator cannot be used");
  return *static_cast<const uint64_t*>(host);
}

}  // namespace

bool TakesGenerator(const c10::Argument& parameter) {
  auto optional = parameter.type()->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : parameter.type())->kind() ==
         c10::TypeKind::GeneratorType;
}

at::PhiloxCudaState TakeDraws(const c10::IValue& argument, c10::Device device) {
  const bool given = argument.isGenerator() && argument.toGenerator().defined();
  at::Generator cuda =
      given ? argument.toGenerator() : at::globalContext().defaultGenerator(device);
  TORCH_CHECK(cuda.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
              cuda.device().type(), "'");
  std::lock_guard lock(cuda.mutex());
  return cuda.get<at::CUDAGeneratorImpl>()->philox_cuda_state(kOffsetOfCall);
}

at::Generator CpuGeneratorFor(const at::PhiloxCudaState& draws) {
  const uint64_t seed = draws.captured_ ? ReadFromDevice(draws.seed_.ptr) : draws.seed_.val;
  const uint64_t offset = draws.captured_
                              ? ReadFromDevice(draws.offset_.ptr) + draws.offset_intragraph_
                              : draws.offset_.val;
  // The CPU generator uses only 32 bits of its seed. Multiplying by an odd number spreads the seeds
  // over them, and adding the offset never gives one seed the same draws twice.
  const uint64_t spread = (seed + 1) * 0x9e3779b97f4a7c15 >> 32;
  return at::detail::createCPUGenerator(spread + offset / kOffsetOfCall);
}

}  // namespace bridge
