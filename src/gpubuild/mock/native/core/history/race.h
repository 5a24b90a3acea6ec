// The report of a race between two streams, or between a stream and the host.
#pragma once

#include "core/history/clock.h"
#include "core/history/footprint.h"

namespace mock {

struct Race {
  struct Party {
    std::shared_ptr<Actor> actor;  // Null for the host.
    Use use;
    const Label* label;
  };

  Party earlier;
  Party later;
  uint64_t address;
  const char* advice;
};

// Once for each pair of labels, until ForgetReportedRaces.
void ReportRace(const Race& race);
void ForgetReportedRaces();

}  // namespace mock
