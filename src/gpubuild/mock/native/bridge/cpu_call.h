// Runs an operator that was called on cuda tensors with its CPU kernel.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace bridge {

void RunOnCpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace bridge
