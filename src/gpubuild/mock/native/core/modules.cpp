#include "core/modules.h"

#include <unordered_map>

#include "core/devices.h"
#include "core/errors.h"
#include "core/support.h"

namespace mock {
namespace {

struct Variable {
  Module* module;
  const char* name;
  size_t bytes;
};

struct Symbols {
  Mutex mutex;
  std::unordered_map<const void*, Kernel> kernels;
  std::unordered_map<const void*, Variable> variables;
};

std::shared_ptr<Allocation> CopyOnCurrentDevice(const Variable& variable) {
  auto& copy = variable.module->variables[{variable.name, CurrentDevice()}];
  if (!copy) {
    copy = Allocate(MemoryKind::kVariable, variable.bytes, CurrentDevice());
    if (copy) copy->awaits_initial_value.assign(variable.bytes, true);
  }
  return copy;
}

}  // namespace

void RegisterKernel(Module* module, const void* host_function, const char* name) {
  auto& symbols = Immortal<Symbols>();
  Lock lock(symbols.mutex);
  // Each file that instantiates a template registers it. The first one is kept.
  if (symbols.kernels.emplace(host_function, Kernel{module, name}).second) {
    module->host_symbols.push_back(host_function);
  }
}

void RegisterVariable(Module* module, const void* host_variable, const char* name, size_t bytes) {
  auto& symbols = Immortal<Symbols>();
  Lock lock(symbols.mutex);
  if (symbols.variables.emplace(host_variable, Variable{module, name, bytes}).second) {
    module->host_symbols.push_back(host_variable);
  }
}

void UnregisterModule(Module* module) {
  auto& symbols = Immortal<Symbols>();
  Lock lock(symbols.mutex);
  for (const void* symbol : module->host_symbols) {
    symbols.kernels.erase(symbol);
    symbols.variables.erase(symbol);
  }
  for (const auto& [key, variable] : module->variables) {
    if (variable) Release(variable->pointer(), {MemoryKind::kVariable});
  }
  delete module;
}

cudaError_t FindKernel(const void* host_function, Kernel** kernel) {
  if (cudaError_t error = UseCurrentDevice()) return error;
  auto& symbols = Immortal<Symbols>();
  Lock lock(symbols.mutex);
  auto found = symbols.kernels.find(host_function);
  if (found == symbols.kernels.end()) {
    return Fail(cudaErrorInvalidDeviceFunction,
                {Kind::kBadCall, Format("%p is not a __global__ function", host_function)});
  }
  *kernel = &found->second;
  return cudaSuccess;
}

cudaError_t FindVariable(const void* host_variable, std::shared_ptr<Allocation>* variable) {
  if (cudaError_t error = UseCurrentDevice()) return error;
  auto& symbols = Immortal<Symbols>();
  Lock lock(symbols.mutex);
  auto found = symbols.variables.find(host_variable);
  if (found == symbols.variables.end()) {
    return Fail(
        cudaErrorInvalidSymbol,
        {Kind::kBadCall, Format("%p is not a __device__ or __constant__ variable", host_variable)});
  }
  *variable = CopyOnCurrentDevice(found->second);
  return *variable ? cudaSuccess : cudaErrorMemoryAllocation;
}

std::shared_ptr<Allocation> InitializedVariable(Module& module, const char* name, size_t bytes,
                                                const char* initial) {
  Lock lock(Immortal<Symbols>().mutex);
  auto variable = CopyOnCurrentDevice({&module, name, bytes});
  if (!variable) return nullptr;
  std::vector<bool>& awaited = variable->awaits_initial_value;
  for (size_t i = 0; i < std::min(bytes, awaited.size()); ++i) {
    if (awaited[i]) variable->backing.get()[i] = initial ? initial[i] : 0;
  }
  awaited.clear();
  return variable;
}

}  // namespace mock
