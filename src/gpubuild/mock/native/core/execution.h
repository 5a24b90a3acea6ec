// Runs a translated kernel on the mock's memory, and reports its faults.
#pragma once

#include "core/launch.h"
#include "core/modules.h"
#include "kernel_abi.h"

namespace mock {

// Returns the error that the kernel leaves on the current device.
cudaError_t Execute(const Kernel& kernel, const MockKernel& code, const LaunchShape& shape,
                    void** arguments);

bool IsTheProjects(const Kernel& kernel);

}  // namespace mock
