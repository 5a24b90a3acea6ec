// The protection of the pages of one region that both the host and the devices can use.
#pragma once

#include <vector>

#include "core/history/byte_set.h"

namespace mock {

class PageGuard {
 public:
  enum Level : uint8_t { kOpen, kNoStores, kClosed };
  using Levels = std::vector<Level>;  // One for each page.

  static uint32_t PageBytes();
  static Levels AllOpen() { return Levels(kRegionBytes / PageBytes(), kOpen); }
  // Notes memory that both sides can use. The second is false for bytes that lie far from any such
  // memory, and takes no lock.
  static void Expect(uint64_t address, uint64_t bytes);
  static bool MayBeGuarded(uint64_t address, uint64_t bytes);

  explicit PageGuard(uint64_t region) : region_(region) {}

  // Each is for the pages that these bytes reach. Only those that were adopted are ever guarded.
  void Adopt(uint32_t begin, uint32_t end);
  void Abandon(uint32_t begin, uint32_t end);
  // Returns whether any was higher.
  bool Lower(uint32_t begin, uint32_t end, Level level = kOpen);

  // For a fault on an open page. Another thread has just opened it, or else the fault is not ours.
  bool Reopen(uint32_t offset) const;

  void Set(Levels wanted);
  void LowerTo(Levels wanted);

  bool has_adopted(uint32_t offset) const { return adopted_[offset / PageBytes()]; }
  Level level_at(uint32_t offset) const { return levels_[offset / PageBytes()]; }
  bool is_empty() const { return std::count(adopted_.begin(), adopted_.end(), true) == 0; }
  bool is_open() const { return levels_ == AllOpen(); }

 private:
  void Apply(const Levels& wanted);

  const uint64_t region_;
  Levels levels_ = AllOpen();
  std::vector<uint8_t> adopted_ = std::vector<uint8_t>(levels_.size());
};

}  // namespace mock
