// Whether a launch fits a card. Each check returns what is wrong, or an empty string.
#pragma once

#include <string>

#include "core/devices.h"
#include "kernel_abi.h"

namespace mock {

std::string CheckGeometry(const Card& card, dim3 grid, dim3 block);
std::string CheckLaunchBounds(const MockKernel& code, dim3 block);
// `dynamic_limit` is the kernel's cudaFuncAttributeMaxDynamicSharedMemorySize.
std::string CheckSharedMemory(const Card& card, size_t static_bytes, size_t dynamic_bytes,
                              size_t dynamic_limit);
// `shared_bytes` is static plus dynamic.
std::string CheckCoResidency(const Card& card, dim3 grid, dim3 block, size_t shared_bytes);

// How many such blocks fit on one multiprocessor, if registers are no limit.
int ResidentBlocks(const Card& card, int threads, size_t shared_bytes);

}  // namespace mock
