#include "bridge/cpu_call.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>

#include <set>

#include "bridge/cpu_views.h"
#include "bridge/refusals.h"
#include "bridge/retyping.h"
#include "bridge/unsupported.h"
#include "bridge/writes.h"
#include "control.h"
#include "stand_ins.h"

namespace bridge {
namespace {

using Arguments = c10::ArrayRef<c10::IValue>;

// The arguments that CUDA kernels take from another device, apart from scalars and indices.
bool MayBeElsewhere(const std::string& op, const std::string& argument) {
  static const auto* allowed = new std::set<std::pair<std::string, std::string>>{
      {"aten::copy_", "self"},
      {"aten::copy_", "src"},
      {"aten::fill_", "self"},
      {"aten::fill_", "value"},
      {"aten::bernoulli_", "p"},
      {"aten::_ctc_loss", "input_lengths"},
      {"aten::_ctc_loss", "target_lengths"},
      {"aten::_ctc_loss_backward", "input_lengths"},
      {"aten::_ctc_loss_backward", "target_lengths"},
  };
  return allowed->count({op, argument}) > 0;
}

template <typename Visit>
void ForEachTensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!IsListOfTensors(value)) return;
  for (const c10::IValue& element : value.toListRef()) ForEachTensor(element, visit);
}

c10::Device DeviceOfCall(Arguments arguments) {
  std::optional<c10::Device> device;
  for (const c10::IValue& argument : arguments) {
    if (!device && argument.isDevice() && argument.toDevice().is_cuda())
      device = argument.toDevice();
    ForEachTensor(argument, [&](const at::Tensor& tensor) {
      if (!device && tensor.is_cuda()) device = tensor.device();
    });
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  return device && device->has_index() ? *device
                                       : c10::Device(c10::kCUDA, c10::cuda::current_device());
}

bool TakesIndices(const c10::Argument& parameter) {
  const auto list = parameter.type()->cast<c10::ListType>();
  return list && list->getElementType()->kind() == c10::TypeKind::OptionalType;
}

// The CPU kernel sees only CPU tensors, so without this it would accept any mixture.
void CheckSameDevice(const c10::FunctionSchema& schema, Arguments arguments, c10::Device device) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& parameter = schema.arguments()[i];
    const bool written = parameter.alias_info() && parameter.alias_info()->isWrite();
    const bool indices = TakesIndices(parameter);
    ForEachTensor(arguments[i], [&](const at::Tensor& tensor) {
      if (tensor.device() == device) return;
      if (tensor.is_cpu() && !written && (tensor.dim() == 0 || indices)) return;
      TORCH_CHECK(MayBeElsewhere(schema.name(), parameter.name()),
                  "Expected all tensors to be on the same device, but found at least two devices, ",
                  device, " and ", tensor.device(), "! (argument ", parameter.name(), " of ",
                  schema.name(), ")");
    });
  }
}

void NoteWrites(const c10::FunctionSchema& schema, Arguments arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias && alias->isWrite()) ForEachTensor(arguments[i], NoteWritten);
  }
}

void TraceTransfer(const at::Tensor& to, const at::Tensor& from, c10::Device device) {
  if (to.device() == from.device() || to.numel() == 0 || from._is_zerotensor()) return;
  gpubuild_mock_trace_copy(to.const_data_ptr(), from.const_data_ptr(), to.nbytes(),
                           c10::cuda::getCurrentCUDAStream(device.index()).stream());
}

bool TakesGenerator(const c10::Argument& parameter) {
  auto optional = parameter.type()->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : parameter.type())->kind() ==
         c10::TypeKind::GeneratorType;
}

// Draws depend only on the CUDA generator's seed and offset, so saving and restoring its state
// works.
at::Generator CpuGeneratorFor(const c10::IValue& argument, c10::Device device) {
  const bool given = argument.isGenerator() && argument.toGenerator().defined();
  at::Generator cuda =
      given ? argument.toGenerator() : at::globalContext().defaultGenerator(device);
  TORCH_CHECK(cuda.device().is_cuda(), "Expected a 'cuda' device type for generator but found '",
              cuda.device().type(), "'");
  std::lock_guard lock(cuda.mutex());
  const uint64_t offset = cuda.get_offset();
  cuda.set_offset(offset + 4);
  // The CPU generator uses only 32 bits of its seed. Multiplying by an odd number spreads the seeds
  // over them, and adding the offset never gives one seed the same draws twice.
  const uint64_t spread = (cuda.current_seed() + 1) * 0x9e3779b97f4a7c15 >> 32;
  return at::detail::createCPUGenerator(spread + offset / 4);
}

// True for the errors with which CPU kernels turn down what CUDA kernels take: mostly small types.
bool IsLimitOfCpuKernel(const std::string& op, const std::string& message) {
  auto has = [&](const char* text) { return message.find(text) != std::string::npos; };
  if (has("not implemented on the CPU")) return true;
  if (op.starts_with("aten::linalg_") || op.starts_with("aten::_linalg_"))
    return false;  // cuSOLVER has no more types than LAPACK.
  if (op == "aten::nansum" && has("complex")) return true;
  if (op == "aten::abs" && has("not implemented for 'Bool'")) return true;
  if (op.starts_with("aten::_scaled_mm") && has("Invalid scaling configuration")) return true;
  return (has("not implemented for") || has("Unsupported dtype") || has("doesn't support")) &&
         (has("Half") || has("BFloat16") || has("Float8") || has("Float4"));
}

// A fault, and not only an exception: on a GPU, catching it would not save the process.
[[noreturn]] void ThrowDeviceSideAssert(const std::string& op, const std::string& message) {
  const std::string what = "device-side assert: " + message;
  const MockPlace place{op.c_str(), "", ""};
  gpubuild_mock_report_trap(&place, what.c_str());
  C10_THROW_ERROR(Error, "CUDA error: device-side assert triggered in " + op + ": " + message);
}

void CallCpuKernel(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const c10::Error& error) {
    const std::string& name = op.schema().name();
    const std::string summary = error.msg().substr(0, error.msg().find('\n'));
    if (IsDeviceSideAssert(name, error.msg())) ThrowDeviceSideAssert(name, summary);
    if (!IsLimitOfCpuKernel(name, error.msg())) throw;
    ThrowUnsupported("torch's CPU kernel for " + name + " says: " + summary);
  }
}

}  // namespace

void RunOnCpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const size_t count = schema.arguments().size();
  const size_t first = stack->size() - count;
  const c10::Device device = DeviceOfCall(torch::jit::last(*stack, count));
  CheckSameDevice(schema, torch::jit::last(*stack, count), device);
  RefuseAsCudaDoes(schema, torch::jit::last(*stack, count));
  // An error that an earlier launch left pending comes out here, as it does from a real kernel.
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  gpubuild_mock_count_launch();

  const bool writes_to_host = (schema.name() == "aten::copy_" || schema.name() == "aten::fill_") &&
                              (*stack)[first].toTensor().is_cpu();
  const std::vector<c10::IValue> given(stack->begin() + first, stack->end());
  CpuViews views(device);
  for (size_t i = 0; i < count; ++i) {
    c10::IValue& argument = (*stack)[first + i];
    argument = TakesGenerator(schema.arguments()[i]) ? CpuGeneratorFor(argument, device)
                                                     : views.ToCpu(argument);
  }
  const Retyping retyping(schema, stack->data() + first);
  CallCpuKernel(op, stack);
  retyping.Finish(stack->data() + first);

  if (schema.name() == "aten::copy_")
    TraceTransfer(given[0].toTensor(), given[1].toTensor(), device);
  if (writes_to_host) return;
  views.CarryBackResizes();
  NoteWrites(schema, given);
  for (size_t i = first; i < stack->size(); ++i) (*stack)[i] = views.ToDevice((*stack)[i]);
}

}  // namespace bridge
