// For the code that stands in for a kernel on the host: torch's CPU kernels and Triton's
// interpreter. It is plain C, as control.h is.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern "C" {

struct MockPlace {
  const char* kernel;
  const char* location;  // "file:line", or empty.
  const char* program;   // Which instance of the kernel, in words, or empty.
};

enum { MOCK_USE_READ = 1, MOCK_USE_WRITE = 2 };

// Checks an access of `bytes` bytes at each address whose mask is set, and turns the addresses into
// the host's. Returns 0 after a fault that stops the kernel. A suppressed one clears its mask.
int gpubuild_mock_reach(const MockPlace* place, uint64_t* addresses, uint8_t* masks, size_t count,
                        size_t bytes, int uses);
// Whether the address lies in, or just after, memory that the mock handed out or was told of.
int gpubuild_mock_knows_address(uint64_t address);
// The most blocks that the current device takes along an axis: 0, 1 or 2.
uint32_t gpubuild_mock_grid_limit(int axis);

void gpubuild_mock_report_trap(const MockPlace* place, const char* what);
void gpubuild_mock_report_endless_loop(const MockPlace* place, const char* what);
void gpubuild_mock_report_bad_launch(const MockPlace* place, const char* what);
}
