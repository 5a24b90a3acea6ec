// The elements that an indexing operator picks from its first argument.
#pragma once

#include <optional>
#include <vector>

#include "bridge/operators/cpu_views.h"

namespace bridge {

struct Picked {
  // From the tensor's first element, in ascending bytes. Each stands for all the other dimensions.
  std::vector<int64_t> offsets;
  std::vector<bool> is_indexed;  // For each dimension.
};

// Nothing for any other operator. The kernel must have accepted them.
std::optional<Picked> PickedBy(const c10::FunctionSchema& schema, Arguments arguments,
                               CpuViews& views);

}  // namespace bridge
