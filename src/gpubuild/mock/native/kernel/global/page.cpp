#include "global/page.h"

#include "tables.h"

namespace ptx {
namespace {

// A packed sheet lists how each stamp differs from the one this far before it. That is the same for
// long stretches, even where a few sites take turns.
constexpr u32 kPackingLag = 8;

struct Stretch {
  u64 difference;
  u64 cells;
};

u64 difference_at(const Stamp* sheet, u32 cell) {
  return sheet[cell] - (cell < kPackingLag ? 0 : sheet[cell - kPackingLag]);
}

// Null if that would save less than half.
Stretch* packed_copy(const Stamp* sheet, u32 cells) {
  Stretch stretches[kPageBytes / 4];
  u32 count = 0;
  for (u32 begin = 0, end; begin < cells; begin = end) {
    if (count == cells / 4) return nullptr;
    const u64 difference = difference_at(sheet, begin);
    for (end = begin + 1; end < cells && difference_at(sheet, end) == difference;) ++end;
    stretches[count++] = {difference, end - begin};
  }
  Stretch* const copy = static_cast<Stretch*>(malloc(count * sizeof(Stretch)));
  for (u32 index = 0; copy && index < count; ++index) copy[index] = stretches[index];
  return copy;
}

}  // namespace

Page::~Page() {
  for (Stamp* sheet : sheets_) free(sheet);
}

Stripe* Page::extend(Stamp stamp, u64 actor, u32 offset, u32 bytes, bool is_written) {
  const u32 shift = __builtin_ctz(bytes);
  const u16 cell = offset >> shift;
  if (!stripes_allowed_) return nullptr;
  if (state_ == State::kFresh) {
    state_ = State::kStriped;
    shift_ = shift;
    first_actor_ = actor - cell;
  }
  if (shift != shift_ || actor - cell != first_actor_) return nullptr;
  for (Stripe* stripe = stripes_; stripe != stripes_ + stripe_count_; ++stripe) {
    if (stripe->base == stamp - cell && stripe->end == cell) {
      ++stripe->end;
      return stripe;
    }
  }
  if (stripe_count_ == stripes_allowed_) return nullptr;
  return &(stripes_[stripe_count_++] = {stamp - cell, cell, u16(cell + 1), is_written});
}

void Page::make_cells_for(Grid& grid, u32 bytes) {
  const u32 shift = __builtin_ctz(bytes);
  if (state_ == State::kFresh) shift_ = shift;
  if (state_ == State::kStriped) spread_stripes(grid);
  if (state_ == State::kPacked) unpack(grid);
  state_ = State::kCells;
  if (shift < shift_) split_cells(grid, shift);
}

void Page::make_sheet(Grid& grid, u32 sheet) {
  sheets_[sheet] = allocate_zeroed<Stamp>(grid, cells());
}

// A cell's stamps are all of one thread, so the latest stands for the rest.
void Page::spread_stripes(Grid& grid) {
  for (const Stripe* stripe = stripes_; stripe != stripes_ + stripe_count_; ++stripe) {
    const u32 kind = stripe->is_written ? kWrites : kReads;
    if (!sheets_[kind]) make_sheet(grid, kind);
    for (u32 cell = stripe->begin; cell < stripe->end; ++cell) {
      Stamp& stamp = sheets_[kind][cell];
      if (stamp < stripe->base + cell) stamp = stripe->base + cell;
    }
  }
}

void Page::split_cells(Grid& grid, u32 shift) {
  for (Stamp*& sheet : sheets_) {
    if (!sheet) continue;
    Stamp* const finer = allocate_zeroed<Stamp>(grid, kPageBytes >> shift);
    for (u32 cell = 0; cell < kPageBytes >> shift; ++cell) {
      finer[cell] = sheet[cell >> (shift_ - shift)];
    }
    free(sheet);
    sheet = finer;
  }
  shift_ = shift;
}

// A page that keeps coming back into use stays as it is.
void Page::pack() {
  constexpr u32 kMostPackings = 4;
  if (state_ != State::kCells || packings_ == kMostPackings) return;
  ++packings_;
  for (u32 index = 0; index < kSheets; ++index) {
    Stretch* const packed = sheets_[index] ? packed_copy(sheets_[index], cells()) : nullptr;
    if (!packed) continue;
    free(sheets_[index]);
    sheets_[index] = reinterpret_cast<Stamp*>(packed);
    packed_sheets_ |= 1 << index;
    state_ = State::kPacked;
  }
}

void Page::unpack(Grid& grid) {
  for_each_bit(packed_sheets_, [&](u32 index) {
    Stamp* const sheet = allocate_zeroed<Stamp>(grid, cells());
    const Stretch* stretch = reinterpret_cast<Stretch*>(sheets_[index]);
    for (u32 cell = 0; cell < cells(); ++stretch) {
      for (const u32 end = cell + stretch->cells; cell < end; ++cell) {
        sheet[cell] = stretch->difference + (cell < kPackingLag ? 0 : sheet[cell - kPackingLag]);
      }
    }
    free(sheets_[index]);
    sheets_[index] = sheet;
    packed_sheets_ &= ~(1 << index);
  });
}

}  // namespace ptx
