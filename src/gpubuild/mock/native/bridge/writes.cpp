#include "bridge/writes.h"

#include <algorithm>

#include "control.h"

namespace bridge {
namespace {

// Smaller gaps count as written: a call for each element would cost more than the operator did.
// Larger ones must not, or one column of a huge tensor would take memory for the marks of all of
// it.
constexpr size_t kSmallestGapKept = 256;

struct Step {
  size_t bytes;
  int64_t count;
};

void NoteRuns(const char* first, size_t run_bytes, c10::ArrayRef<Step> steps) {
  if (steps.empty()) return gpubuild_mock_note_write(first, run_bytes);
  for (int64_t i = 0; i < steps.back().count; ++i)
    NoteRuns(first + i * steps.back().bytes, run_bytes, steps.slice(0, steps.size() - 1));
}

}  // namespace

void NoteWritten(const at::Tensor& tensor) {
  if (!tensor.is_cuda() || tensor.numel() == 0) return;
  c10::SmallVector<Step, 8> steps;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim)
    steps.push_back({tensor.stride(dim) * tensor.itemsize(), tensor.size(dim)});
  std::sort(steps.begin(), steps.end(), [](Step a, Step b) { return a.bytes < b.bytes; });
  size_t run_bytes = tensor.itemsize();
  size_t merged = 0;
  for (; merged < steps.size() && steps[merged].bytes < run_bytes + kSmallestGapKept; ++merged)
    run_bytes += steps[merged].bytes * (steps[merged].count - 1);
  NoteRuns(static_cast<const char*>(tensor.const_data_ptr()), run_bytes,
           c10::ArrayRef<Step>(steps).slice(merged));
}

}  // namespace bridge
