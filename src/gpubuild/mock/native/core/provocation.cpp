#include "core/provocation.h"

#include <atomic>
#include <utility>

#include "core/devices.h"
#include "core/streams.h"
#include "core/suppressions.h"

namespace mock {
namespace {

constexpr int kNoDevice = -1;

thread_local int provoked_device = kNoDevice;
thread_local bool guard_is_missing = false;
std::atomic<StreamSource> source_of_torch_stream{nullptr};

}  // namespace

void SetGuardIsProvoked(bool provoked) {
  provoked_device = provoked ? CurrentDevice() : kNoDevice;
  guard_is_missing = false;
}

bool NoteMissingGuard() { return !std::exchange(guard_is_missing, true); }

bool GuardIsProvoked() { return provoked_device != kNoDevice; }

bool IsOnProvokedDevice() { return GuardIsProvoked() && provoked_device == CurrentDevice(); }

bool GoesOnWithoutGuard(Finding finding, bool in_project) {
  if (GuardIsProvoked()) {
    if (!in_project) return true;
    NoteMissingGuard();
    finding.message += "; test_mock made that device the current one for this call";
  } else if (SuppressionFor(finding).empty()) {
    return false;
  }
  Report(finding);
  return true;
}

void SetSourceOfTorchStream(StreamSource source) { source_of_torch_stream = source; }

bool BypassesTorchStream(cudaStream_t stream, int device) {
  const StreamSource source = source_of_torch_stream;
  return source && IsDefaultStream(stream) && !IsDefaultStream(source(device));
}

}  // namespace mock
