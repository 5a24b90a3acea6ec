// Turns down what torch's CPU kernels take and its CUDA kernels do not.
//
// The source is OpInfo's dtypesIfCUDA; tools/opinfo_sweep.py checks these against it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace bridge {

void RefuseAsCudaDoes(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

// Whether a CPU kernel's error is one that the CUDA kernel finds only on the device, by an assert.
bool IsDeviceSideAssert(const std::string& op, const std::string& message);

}  // namespace bridge
