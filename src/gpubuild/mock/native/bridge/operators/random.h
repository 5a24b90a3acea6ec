// Random numbers that follow the CUDA generator's seed and offset, in a graph too.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/cuda/PhiloxCudaState.h>

#include "bridge/operators/arguments.h"

namespace bridge {

bool TakesGenerator(const c10::Argument& parameter);

// Moves the generator on, as a kernel's launch does. `argument` may be None, for the default one.
at::PhiloxCudaState TakeDraws(const c10::IValue& argument, c10::Device device);
// For draws that were taken in a capture, this reads the state that torch set for the replay.
at::Generator CpuGeneratorFor(const at::PhiloxCudaState& draws);

}  // namespace bridge
