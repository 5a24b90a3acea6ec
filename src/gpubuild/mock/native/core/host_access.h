// Catches host code that dereferences a device pointer.
//
// That would end the process, and with it every later test. The handler reports the fault and
// lends the host some blank pages instead.
#pragma once

namespace mock {

void WatchForHostAccess();
// Takes the lent pages back, so that the next access is reported too.
void ProtectDeviceMemoryAgain();

}  // namespace mock
