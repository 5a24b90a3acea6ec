// Tells the mock which device memory a CPU kernel has written.
#pragma once

#include <ATen/core/Tensor.h>

namespace bridge {

void NoteWritten(const at::Tensor& tensor);

}  // namespace bridge
