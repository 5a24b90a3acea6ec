// Functions of the program that a stream calls.
#pragma once

#include "core/queue/operation.h"

namespace mock {

// `call` gets the device's error, and may not call CUDA.
Operation HostOperation(const Label* label, std::function<void(cudaError_t)> call);
// This one is left out after a kernel's fault.
Operation HostOperation(const Label* label, cudaHostFn_t function, void* data);

}  // namespace mock
