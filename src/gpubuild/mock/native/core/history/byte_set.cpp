#include "core/history/byte_set.h"

#include <bit>

namespace mock {
namespace {

constexpr uint32_t kShortestRun = 256;

// The bits for the bytes from `begin` to `end` in the word that holds `begin`.
uint64_t MaskOf(uint32_t begin, uint32_t end) {
  const uint32_t count = std::min(end - begin, 64 - begin % 64);
  return ~uint64_t{0} >> (64 - count) << begin % 64;
}

}  // namespace

void ByteSet::Add(uint32_t begin, uint32_t end) {
  if (begin >= end) return;
  low_ = std::min(low_, begin);
  high_ = std::max(high_, end);
  auto run = FirstRunAfter(begin - (begin > 0));
  const auto touches = [&] { return run != runs_.end() && run->first <= end; };
  if (touches() && run->first <= begin && run->second >= end) return;
  if (end - begin >= kShortestRun || empty() || touches()) {
    for (; touches(); run = runs_.erase(run)) {
      begin = std::min(begin, run->first);
      end = std::max(end, run->second);
    }
    runs_.emplace_hint(run, begin, end);
    return;
  }
  for (uint32_t at = begin; at < end; at = (at | 63) + 1) {
    // Bytes mostly come in ascending order, for which the hint spares a search.
    const uint32_t start = at - at % kChunkBytes;
    const bool is_last = !chunks_.empty() && chunks_.rbegin()->first == start;
    Bits& bits =
        is_last ? chunks_.rbegin()->second : chunks_.try_emplace(chunks_.end(), start)->second;
    bits[at % kChunkBytes / 64] |= MaskOf(at, end);
  }
}

void ByteSet::Add(const ByteSet& other) {
  if (Covers(other)) return;
  for (const auto& [begin, end] : other.runs_) Add(begin, end);
  for (const auto& [start, added] : other.chunks_) {
    Bits& bits = chunks_[start];
    for (size_t i = 0; i < bits.size(); ++i) bits[i] |= added[i];
  }
  low_ = std::min(low_, other.low_);
  high_ = std::max(high_, other.high_);
}

void ByteSet::Remove(uint32_t begin, uint32_t end) {
  if (end <= low_ || begin >= high_) return;
  for (auto run = FirstRunAfter(begin); run != runs_.end() && run->first < end;) {
    const auto [first, last] = *run;
    run = runs_.erase(run);
    if (first < begin) runs_.emplace_hint(run, first, begin);
    if (last > end) runs_.emplace_hint(run, end, last);
  }
  for (auto chunk = chunks_.lower_bound(begin - begin % kChunkBytes);
       chunk != chunks_.end() && chunk->first < end;) {
    const uint32_t last = std::min(end, chunk->first + kChunkBytes);
    for (uint32_t at = std::max(begin, chunk->first); at < last; at = (at | 63) + 1) {
      chunk->second[at % kChunkBytes / 64] &= ~MaskOf(at, last);
    }
    chunk = chunk->second == Bits{} ? chunks_.erase(chunk) : std::next(chunk);
  }
}

std::optional<uint32_t> ByteSet::FindIn(uint32_t begin, uint32_t end) const {
  if (end <= low_ || begin >= high_) return std::nullopt;
  const auto run = FirstRunAfter(begin);
  if (run != runs_.end() && run->first < end) return std::max(run->first, begin);
  for (auto chunk = FirstChunkAfter(begin); chunk != chunks_.end() && chunk->first < end; ++chunk) {
    const uint32_t at = Next(*chunk, std::max(begin, chunk->first), true);
    if (at < std::min(end, chunk->first + kChunkBytes)) return at;
  }
  return std::nullopt;
}

std::optional<uint32_t> ByteSet::FindShared(const ByteSet& other) const {
  if (other.high_ <= low_ || other.low_ >= high_) return std::nullopt;
  for (auto run = FirstRunAfter(other.low_); run != runs_.end() && run->first < other.high_;
       ++run) {
    if (const auto at = other.FindIn(run->first, run->second)) return at;
  }
  for (const auto& [begin, end] : other.runs_) {
    if (const auto at = FindIn(begin, end)) return at;
  }
  for (const auto& [start, theirs] : other.chunks_) {
    const auto ours = chunks_.find(start);
    for (size_t i = 0; ours != chunks_.end() && i < theirs.size(); ++i) {
      if (const uint64_t both = ours->second[i] & theirs[i]) {
        return start + 64 * i + std::countr_zero(both);
      }
    }
  }
  return std::nullopt;
}

bool ByteSet::Covers(const ByteSet& other) const {
  if (other.low_ < low_ || other.high_ > high_) return false;
  const auto run = FirstRunAfter(other.low_);
  if (run != runs_.end() && run->first <= other.low_ && run->second >= other.high_) return true;
  return runs_ == other.runs_ && chunks_ == other.chunks_;
}

uint32_t ByteSet::Next(const Chunks::value_type& chunk, uint32_t at, bool is_in) {
  const uint32_t end = chunk.first + kChunkBytes;
  for (; at < end; at = (at | 63) + 1) {
    const uint64_t word = chunk.second[at % kChunkBytes / 64];
    if (const uint64_t found = (is_in ? word : ~word) >> at % 64) {
      return at + std::countr_zero(found);
    }
  }
  return end;
}

ByteSet::Runs::const_iterator ByteSet::FirstRunAfter(uint32_t at) const {
  const auto after = runs_.upper_bound(at);
  return after != runs_.begin() && std::prev(after)->second > at ? std::prev(after) : after;
}

ByteSet::Chunks::const_iterator ByteSet::FirstChunkAfter(uint32_t at) const {
  return chunks_.lower_bound(at - at % kChunkBytes);
}

}  // namespace mock
