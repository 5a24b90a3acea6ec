// The bytes of device memory that an operator has read and written.
#pragma once

#include <c10/util/SmallVector.h>

#include <vector>

#include "bridge/operators/cpu_views.h"
#include "operations.h"

namespace bridge {

struct Picked;

// Making one, and adding to it, also tells the mock which bytes are no longer unwritten.
class Footprint {
 public:
  // After the kernel has run on `views`. `arguments` are the cuda tensors.
  Footprint(const c10::FunctionSchema& schema, Arguments arguments, CpuViews& views);

  void AddResult(const at::Tensor& tensor);
  // It points into this object.
  std::vector<MockBytes> Bytes() const;

 private:
  // Runs of bytes, repeated along dimensions whose strides rise.
  struct Pattern {
    const char* first;
    size_t run_bytes;
    c10::SmallVector<int64_t, 4> counts = {};
    c10::SmallVector<int64_t, 4> strides = {};
    bool is_written = false;
    std::vector<int64_t> offsets = {};
  };

  static Pattern PatternOf(const at::Tensor& tensor, size_t smallest_gap_kept,
                           const Picked* picked = nullptr);
  static void MarkWritten(const at::Tensor& tensor);
  static void MarkRuns(const Pattern& pattern, const char* first, size_t dimensions);
  void Add(const at::Tensor& tensor, bool is_written, const Picked* picked = nullptr);

  std::vector<Pattern> patterns_;
};

}  // namespace bridge
