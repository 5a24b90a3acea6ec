// Sets up the memory of one launch and runs its blocks, one after another.
#include <fenv.h>
#include <stdio.h>
#include <string.h>

#include "races.h"
#include "residents.h"
#include "stacks.h"
#include "unwritten.h"
#include "watchdog.h"

namespace ptx {
namespace {

// The caller may have changed the rounding mode or turned subnormals off, as torch can.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    fegetenv(&saved_);
    fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { fesetenv(&saved_); }

 private:
  fenv_t saved_;
};

u64 storage_bytes(List<Region> regions, u32 dynamic_bytes) {
  u64 bytes = 0;
  for (const Region& region : regions) {
    const u64 end =
        u64(region.offset) + (region.bytes == kDynamicBytes ? dynamic_bytes : region.bytes);
    if (end > bytes) bytes = end;
  }
  return bytes;
}

bool find_variables(const Program& program, const MockLaunch& launch, u64* addresses) {
  for (u32 index = 0; index < program.variables.count; ++index) {
    const Variable& variable = program.variables[index];
    const Array<u8> initial(variable.initial ? variable.bytes : 0);
    if (!initial.get()) return false;
    if (variable.initial) memcpy(initial.get(), variable.initial, variable.initial_bytes);
    for (const Relocation& relocation : variable.relocations) {
      const u64 address = addresses[relocation.target] + relocation.addend;
      memcpy(initial.get() + relocation.offset, &address, sizeof address);
    }
    addresses[index] = launch.find_variable(launch.context, variable.name, variable.bytes,
                                            variable.initial ? initial.get() : nullptr);
    if (addresses[index] == 0) return false;
  }
  return true;
}

// All ones, so that a value that the block never wrote shows.
void reset_shared_memory(Grid& grid) {
  memset(grid.shared, 0xff, grid.shared_bytes);
  if (grid.shared_marks) memset(grid.shared_marks, kUnwritten, grid.shared_bytes);
}

void run_thread_by_thread(void* argument) {
  Thread& thread = *static_cast<Thread*>(argument);
  Grid& grid = *thread.grid;
  const auto entry = grid.program->entry;
  do {
    reset_shared_memory(grid);
    grid.watchdog->restart();
    entry(thread);
    finish_checks(grid);
  } while (advance(grid.ctaid, grid.nctaid));
  Fiber finished;
  gpubuild_switch_fiber(nullptr, &finished, &grid.host);
}

// Still on a fiber, which gives a stack of known size and lets `stop` leave from any depth.
void run_independent_threads(Grid& grid, Thread& thread) {
  const Fiber fiber =
      make_fiber(thread.stack_bottom + grid.program->stack_bytes, run_thread_by_thread);
  gpubuild_switch_fiber(&thread, &grid.host, &fiber);
}

MockStatus refuse(MockStop* stop, const char* reason) {
  snprintf(stop->what, sizeof stop->what, "%s", reason);
  return MOCK_UNSUPPORTED;
}

void run_interacting_threads(Grid& grid, Lane* lanes, u32 count) {
  Block block(grid, lanes, count);
  Residents residents(grid, lanes, count);
  grid.block = &block;
  const auto end_turn = [&] {
    if (block.has_ended()) {
      grid.watchdog->restart();
    } else if (grid.status == MOCK_OK && !residents.put_aside()) {
      grid.status = refuse(grid.stop, "no memory left for the blocks of a cooperative launch");
    }
  };
  do {
    reset_shared_memory(grid);
    block.run();
    end_turn();
  } while (grid.status == MOCK_OK && advance(grid.ctaid, grid.nctaid));
  while (grid.status == MOCK_OK && !residents.empty()) {
    residents.bring_back();
    block.resume();
    end_turn();
  }
  grid.block = nullptr;
}

}  // namespace

MockStatus run(const Program& program, const MockLaunch* launch, MockStop* stop) {
  *stop = {};
  Grid grid{};
  memcpy(grid.ntid, launch->block, sizeof grid.ntid);
  memcpy(grid.nctaid, launch->grid, sizeof grid.nctaid);
  const u64 threads = u64(grid.ntid[0]) * grid.ntid[1] * grid.ntid[2];
  if (threads == 0 || threads > kMaxThreads || !grid.nctaid[0] || !grid.nctaid[1] ||
      !grid.nctaid[2]) {
    return refuse(stop, "an empty launch, or a block of more than 1024 threads");
  }
  grid.program = &program;
  grid.launch = launch;
  grid.stop = stop;
  grid.shared_bytes = storage_bytes(program.shared, launch->dynamic_shared_bytes);

  const u32 fibers = program.threads_interact ? threads : 1;
  const Stacks stacks(program, fibers);
  const Array<Lane> lanes(fibers);
  const Array<Span> spans(2 * program.sites.count);
  const Array<History> histories(program.sites.count);
  const Array<u8> parameters(storage_bytes(program.parameters, 0));
  const Array<u8> shared(2 * grid.shared_bytes);  // With its marks.
  const Array<u64> variables(program.variables.count);
  grid.spans = spans.get();
  grid.histories = histories.get();
  grid.parameters = parameters.get();
  grid.shared = shared.get();
  grid.variables = variables.get();
  if (!stacks.ok() || !lanes.get() || !grid.spans || !grid.histories || !grid.parameters ||
      !grid.shared || !grid.variables || !find_variables(program, *launch, grid.variables)) {
    return refuse(stop, "no memory left for the kernel's threads and variables");
  }

  grid.no_spans = grid.spans + program.sites.count;

  Races races(grid, threads);
  Unwritten unwritten(grid, fibers);
  Watchdog watchdog(grid);
  grid.unwritten = &unwritten;
  grid.watchdog = &watchdog;
  grid.laps_left = Watchdog::kLapsPerCheck;
  if (launch->strict && grid.shared_bytes) {
    grid.races = &races;
    grid.shared_marks = grid.shared + grid.shared_bytes;
  }

  for (u32 index = 0; index < program.parameters.count; ++index) {
    const Region& parameter = program.parameters[index];
    memcpy(grid.parameters + parameter.offset, launch->arguments[index], parameter.bytes);
  }
  u32 tid[3] = {};
  for (u32 index = 0; index < fibers; ++index, advance(tid, grid.ntid)) {
    Thread& thread = lanes.get()[index];
    thread.grid = &grid;
    thread.spans = grid.spans;
    memcpy(thread.tid, tid, sizeof tid);
    thread.lane = index % kWarpSize;
    thread.warp = index / kWarpSize;
    stacks.assign(thread, index);
  }

  const DefaultFloatEnvironment float_environment;
  if (program.threads_interact) {
    run_interacting_threads(grid, lanes.get(), fibers);
  } else {
    run_independent_threads(grid, *lanes.get());
  }
  return grid.status;
}

}  // namespace ptx
