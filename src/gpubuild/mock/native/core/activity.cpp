#include "core/activity.h"

#include <atomic>

#include "core/errors.h"

namespace mock {
namespace {

std::atomic<uint64_t> activity{0};

}  // namespace

void CountActivity() {
  ++activity;
  RepeatLastingCause();
}

uint64_t ActivityCount() { return activity; }

}  // namespace mock
