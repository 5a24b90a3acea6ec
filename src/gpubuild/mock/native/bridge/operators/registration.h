// Replaces the CUDA kernels of torch's own operators, whose device code the mock cannot run.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace bridge {

void Register(const c10::OperatorName& name, c10::DispatchKey key, c10::KernelFunction kernel);
void ReplaceCudaKernels();

}  // namespace bridge
