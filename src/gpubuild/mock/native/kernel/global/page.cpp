#include "global/page.h"

#include "tables.h"

namespace ptx {

Page::~Page() {
  for (Sheet& sheet : sheets_) sheet.clear();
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

void Page::make_cells_for(Grid& grid, u32 bytes, const StampLayout& stamps) {
  const u32 shift = __builtin_ctz(bytes);
  if (state_ == State::kFresh) shift_ = shift;
  if (is_striped()) spread_stripes(grid, stamps);
  for (Sheet& sheet : sheets_) {
    sheet.unpack(grid, cells());
    if (shift < shift_) sheet.split(grid, cells(), shift_ - shift);
  }
  if (shift < shift_) shift_ = shift;
  cell_bytes_ = 1 << shift_;
}

// A cell's stamps are all of one thread, so the latest stands for the rest.
void Page::spread_stripes(Grid& grid, const StampLayout& stamps) {
  const Stripe* const end = stripes_ + stripe_count_;
  const auto time_of = [&](const Stripe* stripe) {
    return stamps.time(stripe->base + stripe->begin);
  };
  state_ = State::kOwned;
  for (const Stripe* stripe = stripes_; stripe != end; ++stripe) {
    if (time_of(stripe) != time_of(stripes_)) state_ = State::kShared;
  }
  for (const Stripe* stripe = stripes_; stripe != end; ++stripe) {
    const Access access = stripe->is_written ? Access::kWrite : Access::kRead;
    Sheet& sheet = sheets_[stripe->is_written ? kWrites : kReads];
    for (u32 cell = stripe->begin; cell < stripe->end; ++cell) {
      const Stamp stamp = stripe->base + cell;
      if (is_owned()) {
        set_owner(grid, cell, owner_after(cell, stamp, access, stamps));
      } else if (sheet.get(cell) < stamp) {
        sheet.set(grid, cells(), cell, stamp);
      }
    }
  }
}

void Page::share(Grid& grid) {
  state_ = State::kShared;
  Sheet& owners = sheets_[kWrites];
  bool has_writes = false;
  for (u32 cell = 0; owners.is_made() && cell < cells(); ++cell) {
    const Stamp owner = owners.get(cell);
    if (owner & kOnlyRead) {
      sheets_[kReads].set(grid, cells(), cell, owner & ~kOnlyRead);
      owners.try_to_set(cell, 0);
    } else {
      has_writes |= owner != 0;
    }
  }
  if (!has_writes) owners.clear();
}

// A page that keeps coming back into use stays as it is.
void Page::pack() {
  constexpr u32 kMostPackings = 4;
  if (!cell_bytes_ || packings_ == kMostPackings) return;
  ++packings_;
  for (Sheet& sheet : sheets_) {
    if (sheet.pack(cells())) cell_bytes_ = 0;
  }
}

}  // namespace ptx
