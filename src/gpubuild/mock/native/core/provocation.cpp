#include "core/provocation.h"

#include <atomic>
#include <utility>

#include "core/streams.h"

namespace mock {
namespace {

thread_local bool guard_is_provoked = false;
thread_local bool guard_is_missing = false;
std::atomic<StreamSource> source_of_torch_stream{nullptr};

}  // namespace

void SetGuardIsProvoked(bool provoked) {
  guard_is_provoked = provoked;
  guard_is_missing = false;
}

bool NoteMissingGuard() { return !std::exchange(guard_is_missing, true); }

bool GuardIsProvoked() { return guard_is_provoked; }

void SetSourceOfTorchStream(StreamSource source) { source_of_torch_stream = source; }

bool BypassesTorchStream(cudaStream_t stream, int device) {
  const StreamSource source = source_of_torch_stream;
  return source && IsDefaultStream(stream) && !IsDefaultStream(source(device));
}

}  // namespace mock
