// The waits that torch's CUDA kernels make, which order streams and are errors in a capture.
#pragma once

#include <c10/cuda/CUDAStream.h>

#include <optional>

#include "bridge/operators/arguments.h"

namespace bridge {

// Whether the host waits for the current stream. conformance/ holds the common cases to a card.
bool WaitsForDevice(const c10::FunctionSchema& schema, Arguments arguments);

// For a copy between two GPUs, whose current streams wait for each other.
std::optional<c10::cuda::CUDAStream> StreamOfOtherDevice(Arguments arguments, c10::Device device);
void MakeWait(c10::cuda::CUDAStream waiting, c10::cuda::CUDAStream awaited);

}  // namespace bridge
