#pragma once

#include <c10/util/Exception.h>

#include <string>

#include "control.h"

namespace bridge {

// Not NotImplementedError, which callers take as a cue to try another way.
[[noreturn]] inline void ThrowUnsupported(const std::string& cause) {
  gpubuild_mock_report_unsupported(cause.c_str());
  C10_THROW_ERROR(Error, "mock CUDA: needs a real GPU: " + cause);
}

}  // namespace bridge
