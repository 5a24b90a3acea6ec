// An operator that runs later: at each replay of a graph, or once its stream is no longer held up.
#pragma once

#include "bridge/operators/call.h"

namespace bridge {

// Leaves results on the stack that have their shapes and their memory, and get their values later.
void Defer(const Call& call, torch::jit::Stack* stack);

}  // namespace bridge
