#include "core/history/flags.h"

#include <utility>

namespace mock {
namespace {

constexpr size_t kMostOrdersKept = 64;

bool Includes(const Clock& clock, const Stamp& stamp) {
  return clock.Includes(*stamp.actor, stamp.tick);
}

}  // namespace

std::shared_ptr<const Stamp> FlagOrders::Add(const Order& order) {
  std::erase_if(orders_, [](const Order& old) { return Includes({}, *old.before); });
  orders_.push_back(order);
  if (orders_.size() <= kMostOrdersKept) return nullptr;
  const Order oldest = std::move(orders_.front());
  orders_.pop_front();
  return oldest.before;
}

Clock FlagOrders::Complete(Clock clock) const {
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const auto& [before, after] : orders_) {
      if (!Includes(clock, *after) || Includes(clock, *before)) continue;
      clock.Join(before->clock);
      has_grown = true;
    }
  }
  return clock;
}

}  // namespace mock
