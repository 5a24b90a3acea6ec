#include "control.h"

#include "core/activity.h"
#include "core/devices.h"
#include "core/errors.h"
#include "core/findings.h"
#include "core/host_access.h"
#include "core/memory.h"

void gpubuild_mock_log_to(const char* path) { mock::LogTo(path ? path : ""); }

void gpubuild_mock_report_unsupported(const char* cause) { mock::Unsupported(cause); }

void gpubuild_mock_recover(void) {
  mock::ForgetErrors();
  mock::ProtectDeviceMemoryAgain();
}

uint64_t gpubuild_mock_activity(void) { return mock::ActivityCount(); }

void gpubuild_mock_count_launch(void) { mock::CountActivity(); }

void* gpubuild_mock_allocate_uncounted(size_t bytes) {
  auto allocation = mock::Allocate(mock::MemoryKind::kTensor, bytes, mock::CurrentDevice());
  return allocation ? allocation->pointer() : nullptr;
}

void* gpubuild_mock_host_pointer(const void* address, size_t bytes, const char* user) {
  char* host = nullptr;
  mock::Resolve(address, bytes, mock::Side::kDevice, mock::Access::kRead, user, &host);
  return host;
}
