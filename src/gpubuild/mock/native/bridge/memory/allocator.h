// Gives exact bounds to all that torch's caching allocator hands out.
//
// That allocator stays the only one, so its statistics, pools, record_stream and errors are as on a
// card. Only the methods that take or give a pointer change: see blocks.h.
#pragma once

namespace bridge {

void TakeOverAllocator();

}  // namespace bridge
