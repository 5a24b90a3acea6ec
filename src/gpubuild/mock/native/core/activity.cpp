#include "core/activity.h"

#include <atomic>

namespace mock {
namespace {

std::atomic<uint64_t> activity{0};

}  // namespace

void CountActivity() { ++activity; }

uint64_t ActivityCount() { return activity; }

}  // namespace mock
