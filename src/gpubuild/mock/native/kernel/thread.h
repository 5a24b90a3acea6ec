// The state of a running kernel. All of it belongs to one launch, so launches can run at once.
#pragma once

#include "fiber.h"
#include "program.h"

namespace ptx {

class Block;

// The memory that an instruction used last. An access may start at `begin + i` if i < `starts`.
struct Span {
  u64 begin;
  u64 starts;
  u64 host_offset;
};

struct Grid {
  u32 ntid[3];
  u32 nctaid[3];
  u32 ctaid[3];
  Span* spans;  // One for each site.
  u8* parameters;
  u8* shared;
  u64 shared_bytes;
  u64* variables;  // Their device addresses.
  Block* block;    // Null unless threads interact.
  const Program* program;
  const MockLaunch* launch;
  MockStop* stop;
  MockStatus status;
  Fiber host;
  alignas(64) u8 nowhere[64];  // Stands in for the memory of a bad access that is suppressed.
};

struct Thread {
  Grid* grid;
  u32 tid[3];
  u32 lane;
  u32 warp;
  u32 polls;
  u32 local_used;
  u8* local;
  u8* stack_bottom;
};

// Ends the launch, and blames `site` in `thread`.
[[noreturn]] __attribute__((cold, format(printf, 4, 5))) void stop(const Thread& thread, u32 site,
                                                                   MockStatus status,
                                                                   const char* format, ...);

// The same, unless the runtime lets the kernel go on.
__attribute__((cold, format(printf, 4, 5))) void fault(const Thread& thread, u32 site,
                                                       MockStatus status, const char* format, ...);

// Moves `index` to the next position in `extent`, x first. False after the last.
PTX_INLINE bool advance(u32 (&index)[3], const u32 (&extent)[3]) {
  for (int axis = 0; axis < 3; ++axis) {
    if (++index[axis] < extent[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

u32 multiprocessor_of(const Grid& grid);
u64 nanoseconds();

}  // namespace ptx
