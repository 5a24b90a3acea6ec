// The functions that PTX expects the driver to provide. Pointers are generic addresses.
#pragma once

#include "thread.h"

namespace ptx {

// Returns the number of arguments used, as device printf does.
s32 device_printf(const Thread& thread, u32 site, u64 format, u64 arguments);

[[noreturn]] void fail_assertion(const Thread& thread, u32 site, u64 condition, u64 file, u32 line);

}  // namespace ptx
