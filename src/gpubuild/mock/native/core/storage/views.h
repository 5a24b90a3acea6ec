// Finds overruns from a view into the rest of its storage.
//
// A project is entitled to each part of a storage that any of its calls has been given, since it
// may keep pointers. It is entitled to all of one that it allocated, or once it shows a pointer to
// any other part, since it has then asked for the storage.
#pragma once

#include <cstddef>

#include "core/queue/operation.h"

namespace mock {

// Each does nothing unless this thread is in a call that was given a view.
void NoteKernelArgument(const void* value, size_t bytes);
void CheckStaysInViews(Operation& operation);

}  // namespace mock
