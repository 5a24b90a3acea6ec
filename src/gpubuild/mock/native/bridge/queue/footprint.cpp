#include "bridge/queue/footprint.h"

#include "bridge/queue/indexing.h"
#include "control.h"

namespace bridge {
namespace {

// Smaller gaps count as written: a call for each element would cost more than the operator did.
// Larger ones must not, or one column of a huge tensor would take memory for the marks of all of
// it.
constexpr size_t kSmallestUnwrittenGap = 256;

// Its schema does not say so.
bool UpdatesStatistics(const c10::FunctionSchema& schema, Arguments arguments, size_t index) {
  return schema.name() == "aten::native_batch_norm" && (index == 3 || index == 4) &&
         arguments[5].toBool();
}

}  // namespace

Footprint::Footprint(const c10::FunctionSchema& schema, Arguments arguments, CpuViews& views) {
  const std::optional<Picked> picked = PickedBy(schema, arguments, views);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_written =
        IsWritten(schema.arguments()[i]) || UpdatesStatistics(schema, arguments, i);
    ForEachTensor(arguments[i], [&](const at::Tensor& tensor) {
      Add(tensor, is_written, i == 0 && picked ? &*picked : nullptr);
    });
  }
}

void Footprint::AddResult(const at::Tensor& tensor) { Add(tensor, /*is_written=*/true); }

std::vector<MockBytes> Footprint::Bytes() const {
  std::vector<MockBytes> bytes;
  for (const Pattern& pattern : patterns_) {
    bytes.push_back({pattern.first, pattern.run_bytes, pattern.counts.size(), pattern.counts.data(),
                     pattern.strides.data(), pattern.is_written, pattern.offsets.data(),
                     pattern.offsets.size()});
  }
  return bytes;
}

Footprint::Pattern Footprint::PatternOf(const at::Tensor& tensor, size_t smallest_gap_kept,
                                        const Picked* picked) {
  c10::SmallVector<std::pair<size_t, int64_t>, 8> steps;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && !(picked && picked->is_indexed[dim]))
      steps.emplace_back(tensor.stride(dim) * tensor.itemsize(), tensor.size(dim));
  }
  std::sort(steps.begin(), steps.end());
  Pattern pattern{static_cast<const char*>(tensor.const_data_ptr()), tensor.itemsize()};
  for (const auto& [stride, count] : steps) {
    if (pattern.counts.empty() && stride < pattern.run_bytes + smallest_gap_kept) {
      pattern.run_bytes += stride * (count - 1);
    } else {
      pattern.counts.push_back(count);
      pattern.strides.push_back(stride);
    }
  }
  return pattern;
}

void Footprint::MarkWritten(const at::Tensor& tensor) {
  const Pattern pattern = PatternOf(tensor, kSmallestUnwrittenGap);
  MarkRuns(pattern, pattern.first, pattern.counts.size());
}

void Footprint::MarkRuns(const Pattern& pattern, const char* first, size_t dimensions) {
  if (dimensions == 0) return gpubuild_mock_note_write(first, pattern.run_bytes);
  for (int64_t i = 0; i < pattern.counts[dimensions - 1]; ++i)
    MarkRuns(pattern, first + i * pattern.strides[dimensions - 1], dimensions - 1);
}

void Footprint::Add(const at::Tensor& tensor, bool is_written, const Picked* picked) {
  if (!tensor.is_cuda() || tensor.numel() == 0 || tensor._is_zerotensor()) return;
  if (is_written) MarkWritten(tensor);
  if (picked && picked->offsets.empty()) return;
  Pattern& pattern = patterns_.emplace_back(PatternOf(tensor, 1, picked));
  pattern.is_written = is_written;
  if (picked) pattern.offsets = picked->offsets;
}

}  // namespace bridge
