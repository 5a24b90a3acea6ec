// An exact set of bytes within one region of the address space.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>

namespace mock {

// Addresses are kept as a region's number and an offset, which the search for leaks passes over.
constexpr uint64_t kRegionBytes = 4 << 20;

// Calls `visit(region, begin, end)` for each region that these bytes reach.
template <typename Visit>
void ForEachRegion(uint64_t address, uint64_t bytes, const Visit& visit) {
  while (bytes) {
    const uint32_t begin = address % kRegionBytes;
    const uint32_t count = std::min(bytes, kRegionBytes - begin);
    visit(address / kRegionBytes, begin, begin + count);
    address += count;
    bytes -= count;
  }
}

// Long runs are kept as intervals, and short ones in bitmaps. The two may overlap.
class ByteSet {
 public:
  void Add(uint32_t begin, uint32_t end);
  void Add(const ByteSet& other);
  void Remove(uint32_t begin, uint32_t end);

  bool empty() const { return runs_.empty() && chunks_.empty(); }
  // No byte lies outside these.
  uint32_t low() const { return low_; }
  uint32_t high() const { return high_; }
  std::optional<uint32_t> FindIn(uint32_t begin, uint32_t end) const;
  std::optional<uint32_t> FindShared(const ByteSet& other) const;
  // Quick, so it may say no where the answer is yes.
  bool Covers(const ByteSet& other) const;

  // Calls `visit(begin, end)` for the bytes between `from` and `to`, in no particular order.
  template <typename Visit>
  void ForEachRun(uint32_t from, uint32_t to, const Visit& visit) const {
    for (auto run = FirstRunAfter(from); run != runs_.end() && run->first < to; ++run) {
      visit(std::max(run->first, from), std::min(run->second, to));
    }
    for (auto chunk = FirstChunkAfter(from); chunk != chunks_.end() && chunk->first < to; ++chunk) {
      const uint32_t last = std::min(to, chunk->first + kChunkBytes);
      for (uint32_t at = std::max(from, chunk->first); (at = Next(*chunk, at, true)) < last;) {
        const uint32_t end = std::min(last, Next(*chunk, at, false));
        visit(at, end);
        at = end;
      }
    }
  }

 private:
  static constexpr uint32_t kChunkBytes = 1024;
  using Runs = std::map<uint32_t, uint32_t>;
  using Bits = std::array<uint64_t, kChunkBytes / 64>;
  using Chunks = std::map<uint32_t, Bits>;

  // The first byte from `at` on that is in the chunk, or is not. The chunk's end if there is none.
  static uint32_t Next(const Chunks::value_type& chunk, uint32_t at, bool is_in);
  Runs::const_iterator FirstRunAfter(uint32_t at) const;
  Chunks::const_iterator FirstChunkAfter(uint32_t at) const;

  Runs runs_;
  Chunks chunks_;
  uint32_t low_ = UINT32_MAX;
  uint32_t high_ = 0;
};

}  // namespace mock
