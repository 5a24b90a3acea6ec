// The kernels and variables that loaded libraries have registered.
//
// torch registers tens of thousands at import, so registering only stores pointers.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/memory.h"

namespace mock {

// One .cu file.
struct Module {
  const void* fatbin_wrapper;
  std::vector<const void*> host_symbols = {};
  // Keyed by name and device.
  std::map<std::pair<std::string, int>, std::shared_ptr<Allocation>> variables = {};
  bool has_managed_variables = false;
};

struct Translation;

struct Kernel {
  Module* module;
  const char* mangled_name;
  std::map<int, std::shared_ptr<const Translation>> translation_by_arch = {};
  // From cudaFuncAttributeMaxDynamicSharedMemorySize.
  std::map<int, size_t> dynamic_shared_limit_by_device = {};
};

void RegisterKernel(Module* module, const void* host_function, const char* name);
void RegisterVariable(Module* module, const void* host_variable, const char* name, size_t bytes);
void UnregisterModule(Module* module);

cudaError_t FindKernel(const void* host_function, Kernel** kernel);
// The current device's copy of a variable, for the host.
cudaError_t FindVariable(const void* host_variable, std::shared_ptr<Allocation>* variable);
// The same for a kernel, which knows the initial value: null for zeroes.
std::shared_ptr<Allocation> InitializedVariable(Module& module, const char* name, size_t bytes,
                                                const char* initial);

}  // namespace mock
