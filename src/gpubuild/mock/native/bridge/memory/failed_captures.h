// Lets gpubuild undo what a capture that failed has left in torch's allocator.
#pragma once

namespace bridge {

void WatchCaptures();

}  // namespace bridge
