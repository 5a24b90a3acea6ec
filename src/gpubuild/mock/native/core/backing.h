// The host memory behind an allocation.
//
// Fresh memory reads as 0xFF, which is NaN or -1, so that an output that a kernel never wrote
// cannot pass for zeroes. A large block costs nothing until it is written.
#pragma once

#include <cstddef>
#include <memory>

namespace mock {

// Null if the host has no room.
std::shared_ptr<char> NewBacking(size_t bytes);

}  // namespace mock
