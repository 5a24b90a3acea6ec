#include "thread.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

namespace ptx {

void stop(const Thread& thread, u32 site, MockStatus status, const char* format, ...) {
  Grid& grid = *thread.grid;
  MockStop& report = *grid.stop;
  for (int axis = 0; axis < 3; ++axis) {
    report.block[axis] = grid.ctaid[axis];
    report.thread[axis] = thread.tid[axis];
  }
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(report.what, sizeof report.what, format, arguments);
  va_end(arguments);
  if (const Site& where = grid.program->sites[site]; where.file) {
    snprintf(report.location, sizeof report.location, "%s:%u", where.file, where.line);
  }
  grid.status = status;
  // Fibers own nothing, so they can be abandoned without unwinding.
  Fiber abandoned;
  gpubuild_switch_fiber(nullptr, &abandoned, &grid.host);
  __builtin_unreachable();
}

u32 multiprocessor_of(const Grid& grid) {
  const u64 block =
      grid.ctaid[0] + u64(grid.nctaid[0]) * (grid.ctaid[1] + u64(grid.nctaid[1]) * grid.ctaid[2]);
  return block % grid.launch->multiprocessors;
}

u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return u64(now.tv_sec) * 1000000000 + now.tv_nsec;
}

}  // namespace ptx
