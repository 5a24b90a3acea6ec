#include "core/guards/page_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace mock {
namespace {

// Each stretch is a mapping of its own, and Linux allows a process only 65,530 of those.
constexpr int kMostStretches = 32;

// A bit for all the regions whose numbers agree in their last bits.
std::atomic<bool> is_expected[1 << 16];

std::atomic<bool>& IsExpected(uint64_t region) {
  return is_expected[region % std::size(is_expected)];
}

}  // namespace

uint32_t PageGuard::PageBytes() {
  static const uint32_t bytes = getpagesize();
  return bytes;
}

void PageGuard::Expect(uint64_t address, uint64_t bytes) {
  ForEachRegion(address, bytes,
                [](uint64_t region, uint32_t, uint32_t) { IsExpected(region) = true; });
}

bool PageGuard::MayBeGuarded(uint64_t address, uint64_t bytes) {
  if (bytes / kRegionBytes >= std::size(is_expected)) return false;  // No buffer is so large.
  bool found = false;
  ForEachRegion(address, bytes,
                [&](uint64_t region, uint32_t, uint32_t) { found |= IsExpected(region); });
  return found;
}

void PageGuard::Adopt(uint32_t begin, uint32_t end) {
  for (uint32_t page = begin / PageBytes(); page * PageBytes() < end; ++page) adopted_[page] = true;
}

void PageGuard::Abandon(uint32_t begin, uint32_t end) {
  Lower(begin, end);
  for (uint32_t page = begin / PageBytes(); page * PageBytes() < end; ++page)
    adopted_[page] = false;
}

bool PageGuard::Lower(uint32_t begin, uint32_t end, Level level) {
  Levels wanted = levels_;
  for (uint32_t page = begin / PageBytes(); page * PageBytes() < end; ++page) {
    wanted[page] = std::min(wanted[page], level);
  }
  if (wanted == levels_) return false;
  Apply(wanted);
  return true;
}

bool PageGuard::Reopen(uint32_t offset) const {
  const uint64_t page = region_ * kRegionBytes + offset / PageBytes() * PageBytes();
  return mprotect(reinterpret_cast<void*>(page), PageBytes(), PROT_READ | PROT_WRITE) == 0;
}

void PageGuard::Set(Levels wanted) {
  int stretches = 0;
  for (size_t page = 0; page < wanted.size(); ++page) {
    if (!adopted_[page]) wanted[page] = kOpen;
    stretches += wanted[page] != kOpen && (page == 0 || wanted[page] != wanted[page - 1]);
    if (stretches > kMostStretches) wanted[page] = kOpen;
  }
  Apply(wanted);
}

void PageGuard::LowerTo(Levels wanted) {
  for (size_t page = 0; page < wanted.size(); ++page) {
    wanted[page] = std::min(wanted[page], levels_[page]);
  }
  Apply(wanted);
}

void PageGuard::Apply(const Levels& wanted) {
  constexpr int kProtections[] = {PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};
  for (size_t page = 0; page < wanted.size();) {
    const size_t first = page++;
    const Level level = wanted[first];
    if (level == levels_[first]) continue;
    while (page < wanted.size() && wanted[page] == level && levels_[page] != level) ++page;
    void* start = reinterpret_cast<void*>(region_ * kRegionBytes + first * PageBytes());
    if (mprotect(start, (page - first) * PageBytes(), kProtections[level]) == 0) {
      std::fill(levels_.begin() + first, levels_.begin() + page, level);
    }
  }
}

}  // namespace mock
