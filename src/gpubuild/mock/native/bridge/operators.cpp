// Replaces the CUDA kernels of torch's own operators, whose device code the mock cannot run.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <c10/cuda/CUDAGuard.h>

#include <set>

#include "bridge/allocator.h"
#include "bridge/cpu_call.h"
#include "bridge/refusals.h"
#include "bridge/unsupported.h"

namespace bridge {
namespace {

using c10::DispatchKey;
using c10::KernelFunction;
using Names = std::set<std::string>;

// These launch nothing, and torch's own versions work on the mock.
const Names kLeftAlone = {
    "aten::_efficientzerotensor",
    "aten::_fused_sdp_choice",
    "aten::_local_scalar_dense",
    "aten::_nested_view_from_buffer",
    "aten::_reshape_alias",
    "aten::_use_cudnn_ctc_loss",
    "aten::_use_miopen_ctc_loss",
    "aten::as_strided",
    "aten::is_set_to",
    "aten::record_stream",
    "aten::resize_",
    "aten::set_",
    "aten::unfold",
    "aten::view",
    "aten::view_as_complex",
    "aten::view_as_real",
};

// These have one kernel for all devices, which reaches device code without the dispatcher.
const Names kBypassDispatcher = {
    "aten::_convolution", "aten::convolution",  "aten::convolution_backward",
    "aten::copy_",        "aten::ldexp.Tensor", "aten::ldexp.out",
    "aten::ldexp_",       "aten::mode.values",
};

// The CPU kernels of these only call other operators, so they can take cuda tensors as they are.
const Names kWorkOnAnyDevice = {"aten::native_dropout"};

void RunDeviceIndependentKernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  RefuseAsCudaDoes(op.schema(), torch::jit::last(*stack, op.schema().arguments().size()));
  op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), stack);
}

void RefuseCudaOnlyOperator(const c10::OperatorHandle& op, torch::jit::Stack*) {
  ThrowUnsupported("torch has no CPU kernel for " + op.schema().name());
}

// empty and empty_strided both have dtype, layout, device and pin_memory, in that order.
template <typename Make>
void MakeEmpty(torch::jit::Stack* stack, size_t dtype_index, const Make& make) {
  constexpr size_t kCount = 6;
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(*stack, kCount);
  const c10::IValue* options = &arguments[dtype_index];
  TORCH_CHECK(!options[3].toOptional<bool>().value_or(false),
              "Only dense CPU tensors can be pinned");
  at::globalContext().lazyInitDevice(c10::kCUDA);
  const c10::cuda::OptionalCUDAGuard guard(options[2].toOptional<c10::Device>());
  at::Tensor tensor =
      make(arguments, c10::dtype_or_default(options[0].toOptional<c10::ScalarType>()));
  torch::jit::drop(*stack, kCount);
  stack->emplace_back(std::move(tensor));
}

void Empty(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  MakeEmpty(stack, 1, [](c10::ArrayRef<c10::IValue> arguments, c10::ScalarType dtype) {
    return at::detail::empty_generic(arguments[0].toIntVector(), ExactAllocator(),
                                     c10::DispatchKeySet(DispatchKey::CUDA), dtype,
                                     arguments[5].toOptional<c10::MemoryFormat>());
  });
}

void EmptyStrided(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  MakeEmpty(stack, 2, [](c10::ArrayRef<c10::IValue> arguments, c10::ScalarType dtype) {
    return at::detail::empty_strided_generic(arguments[0].toIntVector(), arguments[1].toIntVector(),
                                             ExactAllocator(),
                                             c10::DispatchKeySet(DispatchKey::CUDA), dtype);
  });
}

std::optional<KernelFunction> ReplacementFor(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  if (name.rfind("aten::", 0) != 0 || kLeftAlone.count(name)) return std::nullopt;
  if (kBypassDispatcher.count(c10::toString(op.operator_name()))) {
    return KernelFunction::makeFromBoxedFunction<RunOnCpu>();
  }
  if (!op.hasKernelForDispatchKey(DispatchKey::CUDA)) return std::nullopt;
  if (name == "aten::empty") return KernelFunction::makeFromBoxedFunction<Empty>();
  if (name == "aten::empty_strided") return KernelFunction::makeFromBoxedFunction<EmptyStrided>();
  if (op.hasKernelForDispatchKey(DispatchKey::CPU) && !kWorkOnAnyDevice.count(name)) {
    return KernelFunction::makeFromBoxedFunction<RunOnCpu>();
  }
  if (op.hasComputedKernelForDispatchKey(DispatchKey::CPU)) {
    return KernelFunction::makeFromBoxedFunction<RunDeviceIndependentKernel>();
  }
  return KernelFunction::makeFromBoxedFunction<RefuseCudaOnlyOperator>();
}

void Register(const c10::OperatorName& name, DispatchKey key, KernelFunction kernel) {
  // The handle is kept for ever, because destroying it would undo the registration.
  new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerImpl(
      name, key, std::move(kernel), std::nullopt, nullptr, "gpubuild's mock CUDA"));
}

class IgnoreWarnings final : public c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

}  // namespace
}  // namespace bridge

extern "C" __attribute__((visibility("default"))) void gpubuild_bridge_install() {
  using namespace bridge;
  IgnoreWarnings about_overriding;
  const c10::WarningUtils::WarningHandlerGuard guard(&about_overriding);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    const std::optional<KernelFunction> kernel = op ? ReplacementFor(*op) : std::nullopt;
    if (!kernel) continue;
    Register(name, DispatchKey::CUDA, *kernel);
    // A fused operator's backward exists only for CUDA. On the CPU, autograd goes through its
    // parts.
    if (op->hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
        !op->hasKernelForDispatchKey(DispatchKey::CPU)) {
      Register(name, DispatchKey::AutogradCUDA, *kernel);
    }
  }
}
