// Turns a registered kernel into code for the CPU, by running `gpubuild.mock.ptx` in a child.
#pragma once

#include "core/findings.h"
#include "core/modules.h"
#include "kernel_abi.h"

namespace mock {

struct Translation {
  const MockKernel* code;
  Finding failure;  // Why `code` is null.
};

// Translates once for each architecture, and reports nothing.
const Translation& Translate(Kernel& kernel, int arch);

}  // namespace mock
