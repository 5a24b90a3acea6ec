#include "global/usage.h"

#include "tables.h"

namespace ptx {

Usage::~Usage() {
  for (u64 chunk = first_chunk_; chunk < end_chunk_; ++chunk) free(chunks_[chunk]);
  free(chunks_);
}

void Usage::prepare(Grid& grid, const MockUse& use, u64 origin) {
  whole_ = use;
  origin_ = origin;
  unit_shift_ = __builtin_ctz(use.unit);
  chunks_ = allocate_zeroed<u64*>(grid, ((use.end - origin) >> unit_shift_) / kUnitsInChunk + 1);
}

u64 Usage::words_in(u64 chunk) const {
  const u64 units = ((whole_.end - origin_) >> unit_shift_) - chunk * kUnitsInChunk;
  return units < kUnitsInChunk ? units / 64 + 1 : kUnitsInChunk / 64;
}

void Usage::make_chunk(Grid& grid, u64 address) {
  const u64 chunk = ((address - origin_) >> unit_shift_) / kUnitsInChunk;
  chunks_[chunk] = allocate_zeroed<u64>(grid, words_in(chunk));
  if (chunk < first_chunk_) first_chunk_ = chunk;
  if (chunk >= end_chunk_) end_chunk_ = chunk + 1;
}

void Usage::add_run(u64 begin, u64 end) {
  const u64 first = (begin - origin_) >> unit_shift_, last = ((end - origin_) >> unit_shift_) - 1;
  u64* const chunk = chunks_[first / kUnitsInChunk];
  const u64 last_word = last % kUnitsInChunk / 64;
  u64 bits = ~u64(0) << first % 64;
  for (u64 word = first % kUnitsInChunk / 64; word < last_word; ++word, bits = ~u64(0)) {
    chunk[word] |= bits;
  }
  chunk[last_word] |= bits & ~u64(0) >> (63 - last % 64);
}

// Chunks with no gaps are joined, so that most lines come to one use with no bitmap.
void Usage::tell(const MockLaunch& launch) const {
  MockUse solid = whole_;
  solid.begin = solid.end = 0;
  const auto tell_solid = [&] {
    if (solid.begin != solid.end) launch.note_use(launch.context, &solid);
  };
  for (u64 chunk = first_chunk_; chunk < end_chunk_; ++chunk) {
    const u64* const words = chunks_[chunk];
    if (!words) continue;
    u64 first = 0, last = words_in(chunk) - 1, count = 0;
    while (!words[first]) ++first;
    while (!words[last]) --last;
    for (u64 word = first; word <= last; ++word) count += __builtin_popcountll(words[word]);
    const auto address_of = [&](u64 unit) {
      return origin_ + ((chunk * kUnitsInChunk + unit) << unit_shift_);
    };
    const u64 begin = address_of(64 * first + __builtin_ctzll(words[first]));
    const u64 end = address_of(64 * last + 64 - __builtin_clzll(words[last]));
    if (count << unit_shift_ == end - begin) {
      if (begin != solid.end) {
        tell_solid();
        solid.begin = begin;
      }
      solid.end = end;
      continue;
    }
    // The bitmap starts at the first element, so that the use lies within its allocation.
    u64 bitmap[kUnitsInChunk / 64];
    const u32 skipped = __builtin_ctzll(words[first]);
    for (u64 word = first; word <= last; ++word) {
      bitmap[word - first] =
          (u128(word < last ? words[word + 1] : 0) << 64 | words[word]) >> skipped;
    }
    MockUse use = whole_;
    use.begin = begin;
    use.end = end;
    use.bitmap = bitmap;
    launch.note_use(launch.context, &use);
  }
  tell_solid();
}

}  // namespace ptx
