// The order that a kernel gives by looking at a flag which another stream has set.
//
// That shows only once the kernel has run, when the clocks of the work after it may be fixed
// already.
#pragma once

#include <deque>

#include "core/history/history.h"

namespace mock {

class FlagOrders {
 public:
  struct Order {
    std::shared_ptr<const Stamp> before;
    std::shared_ptr<const Stamp> after;
  };

  // If there are too many, it returns the start of the oldest, which must then come before all.
  std::shared_ptr<const Stamp> Add(const Order& order);
  // With all that comes before it by way of flags.
  Clock Complete(Clock clock) const;

 private:
  std::deque<Order> orders_;
};

}  // namespace mock
