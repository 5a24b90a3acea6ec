// What the mock offers to gpubuild's own code: the torch bridge, and Python through ctypes.
// It is plain C, because torch may be built with another C++ ABI.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern "C" {

// Sends findings to the file at `path`, those made so far included. Null means stderr.
void gpubuild_mock_log_to(const char* path);
void gpubuild_mock_report_unsupported(const char* cause);
// Forgets the errors that are pending in every thread, so that the next test starts clean.
void gpubuild_mock_recover(void);

// How many allocations and launches there have been.
uint64_t gpubuild_mock_activity(void);
void gpubuild_mock_count_launch(void);

// Memory on the current device that does not count against its size. cudaFree releases it.
// Returns null if the host has no room.
void* gpubuild_mock_allocate_uncounted(size_t bytes);
// Where the host can reach this device memory. Reports a fault and returns null if it is none.
void* gpubuild_mock_host_pointer(const void* address, size_t bytes, const char* user);
}
