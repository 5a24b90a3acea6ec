// Stops a block that does not end. Loops count their laps, and now and then call here.
//
// When a block has run for long, the watchdog looks on for a moment, to see which loop it is in and
// whether it is waiting in a way that the mock cannot follow. core.h judges the other waits.
#pragma once

#include <time.h>

#include "thread.h"

namespace ptx {

double seconds_on(clockid_t clock);

class Watchdog {
 public:
  static constexpr u32 kLapsPerCheck = 1024;

  explicit Watchdog(Grid& grid) : grid_(grid) { restart(); }

  void restart() {
    started_ = -1;
    looking_ = false;
  }
  void check(const Thread& thread, u32 site);

 private:
  void plan_next_look(double elapsed);
  void start_looking();
  void judge(double elapsed);
  bool others_could_end_the_wait() const;

  Grid& grid_;
  double last_tick_ = 0;
  // In CPU seconds, so that a busy machine does not make a kernel look stuck.
  double started_;
  double next_look_ = 0;
  bool looking_;
  u64 exits_before_ = 0;
  u64 yields_before_ = 0;
  // The longest loop seen, which holds any others that do end.
  u32 loop_site_ = 0;
  u32 loop_thread_ = 0;
  u32 loop_length_ = 0;
};

}  // namespace ptx
