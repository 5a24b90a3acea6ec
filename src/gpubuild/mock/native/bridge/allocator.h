// Gives each cuda tensor an allocation of its exact size.
//
// torch's caching allocator packs tensors side by side, where an overrun lands in a neighbour and
// goes unseen. So a tensor's bytes come straight from the mock, and a block of the same size is
// held in torch's allocator and never touched. That keeps memory_allocated() and out-of-memory
// errors as they are on a card.
#pragma once

#include <c10/core/Allocator.h>

namespace bridge {

c10::Allocator* ExactAllocator();

}  // namespace bridge
