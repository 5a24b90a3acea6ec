#include "global/sheet.h"

#include "tables.h"

namespace ptx {
namespace {

// A packed sheet lists how each stamp differs from the one this far before it. That is the same for
// long stretches, even where a few sites take turns.
constexpr u32 kPackingLag = 8;

template <class Bits>
struct Stretch {
  Bits difference;
  Bits cells;
};

template <class Bits>
void* packed_copy(const Bits* stamps, u32 cells) {
  const auto difference_at = [&](u32 cell) {
    return stamps[cell] - (cell < kPackingLag ? 0 : stamps[cell - kPackingLag]);
  };
  Stretch<Bits> stretches[kPageBytes / 4];
  u32 count = 0;
  for (u32 begin = 0, end; begin < cells; begin = end) {
    if (count == cells / 4) return nullptr;
    const Bits difference = difference_at(begin);
    for (end = begin + 1; end < cells && difference_at(end) == difference;) ++end;
    stretches[count++] = {difference, end - begin};
  }
  auto* const copy = static_cast<Stretch<Bits>*>(malloc(count * sizeof *stretches));
  for (u32 index = 0; copy && index < count; ++index) copy[index] = stretches[index];
  return copy;
}

template <class Bits>
void* unpacked_copy(Grid& grid, const Stretch<Bits>* stretch, u32 cells) {
  Bits* const stamps = allocate_zeroed<Bits>(grid, cells);
  for (u32 cell = 0; cell < cells; ++stretch) {
    for (const u32 end = cell + stretch->cells; cell < end; ++cell) {
      stamps[cell] = stretch->difference + (cell < kPackingLag ? 0 : stamps[cell - kPackingLag]);
    }
  }
  return stamps;
}

template <class To, class From>
void* finer_copy(Grid& grid, const void* stamps, u32 cells, u32 shift) {
  To* const copy = allocate_zeroed<To>(grid, cells << shift);
  for (u32 cell = 0; stamps && cell < cells << shift; ++cell) {
    copy[cell] = static_cast<const From*>(stamps)[cell >> shift];
  }
  return copy;
}

}  // namespace

void Sheet::replace(void* stamps, Form form) {
  free(stamps_);
  stamps_ = stamps;
  form_ = form;
}

void Sheet::set(Grid& grid, u32 cells, u32 cell, Stamp stamp) {
  if (try_to_set(cell, stamp)) return;
  if (turned(stamp) >> 32) {
    replace(finer_copy<u64, u32>(grid, stamps_, cells, 0), Form::kWide);
  } else {
    replace(allocate_zeroed<u32>(grid, cells), Form::kNarrow);
  }
  try_to_set(cell, stamp);
}

void Sheet::split(Grid& grid, u32 cells, u32 shift) {
  if (form_ == Form::kNarrow) replace(finer_copy<u32, u32>(grid, stamps_, cells, shift), form_);
  if (form_ == Form::kWide) replace(finer_copy<u64, u64>(grid, stamps_, cells, shift), form_);
}

bool Sheet::pack(u32 cells) {
  if (!is_made()) return false;
  const bool is_narrow = form_ == Form::kNarrow;
  void* const packed = is_narrow ? packed_copy(static_cast<u32*>(stamps_), cells)
                                 : packed_copy(static_cast<u64*>(stamps_), cells);
  if (packed) replace(packed, is_narrow ? Form::kPackedNarrow : Form::kPackedWide);
  return packed;
}

void Sheet::unpack(Grid& grid, u32 cells) {
  if (form_ == Form::kPackedNarrow) {
    replace(unpacked_copy(grid, static_cast<Stretch<u32>*>(stamps_), cells), Form::kNarrow);
  } else if (form_ == Form::kPackedWide) {
    replace(unpacked_copy(grid, static_cast<Stretch<u64>*>(stamps_), cells), Form::kWide);
  }
}

}  // namespace ptx
