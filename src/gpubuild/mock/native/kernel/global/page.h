// The stamps of 4 KiB of global memory that a launch may write. It goes through three states.
//
// While each element of a page is used only by its own thread, and the next by the next, there can
// be no race in it, and a few stripes stand for all its stamps. Otherwise it has cells, as large as
// its smallest access. While each cell has one owner, one stamp for each is enough. Once threads
// share a cell, there are four sheets of stamps. Sheets are made when they are first needed, and
// packed when they have gone out of use.
#pragma once

#include "blocks/lock.h"
#include "global/sheet.h"

namespace ptx {

// The accesses of one kind that a later one could race with. Two stand for any number: they are of
// different threads, and of different warps or blocks if there are such.
struct Witnesses {
  Stamp first;
  Stamp second;
};

// Neighbouring elements that neighbouring threads have used at one site and time.
struct Stripe {
  Stamp base;  // With the number of a cell added, it is that cell's stamp.
  u16 begin;
  u16 end;
  bool is_written;
};

class Page {
 public:
  enum Kind : u32 { kWrites = 0, kReads = 2 };

  ~Page();

  bool is_striped() const { return state_ <= State::kStriped; }
  // The stripe that now ends with this access, or null if it does not fit the page's pattern.
  Stripe* extend(Stamp stamp, u64 actor, u32 offset, u32 bytes, bool is_written);
  // Allows no more stripes, so that those which are open come to an end.
  void refuse_stripes() { stripes_allowed_ = 0; }

  // Zero if it has none, or only packed ones.
  u32 cell_bytes() const { return cell_bytes_; }
  bool has_cells_for(u32 bytes) const { return cell_bytes_ - 1u < bytes; }
  // No stripe may be open.
  void make_cells_for(Grid& grid, u32 bytes, const StampLayout& stamps);
  void pack();
  u32 cell_shift() const { return shift_; }

  bool is_owned() const { return state_ == State::kOwned; }
  // For a weak access to a page that is owned. This is the stamp that can stand for it and for all
  // the earlier ones of the cell, or zero if none can.
  PTX_INLINE Stamp owner_after(u32 cell, Stamp stamp, Access access,
                               const StampLayout& stamps) const;
  // Sets it, if that takes no call. This one may be asked of any page.
  template <u32 kBytes>
  PTX_INLINE bool try_to_own(u64 address, Stamp stamp, Access access, const StampLayout& stamps) {
    if (!PTX_LIKELY(is_owned() && cell_bytes_ == kBytes)) return false;
    const u32 cell = address % kPageBytes / kBytes;
    const Stamp owner = owner_after(cell, stamp, access, stamps);
    return PTX_LIKELY(owner) && sheets_[kWrites].try_to_set(cell, owner);
  }
  void set_owner(Grid& grid, u32 cell, Stamp owner) {
    sheets_[kWrites].set(grid, cells(), cell, owner);
  }
  // Ends that state.
  void share(Grid& grid);

  // Whether it is owned or not. Zero if the cell has no write, or several that agree.
  Stamp sole_write(u32 cell) const {
    const Stamp stamp = sheets_[kWrites].get(cell);
    return stamp & (kAgreed | kOnlyRead) ? 0 : stamp;
  }
  // For a page that is shared.
  PTX_INLINE Witnesses get(Kind kind, u32 cell) const {
    return {sheets_[kind].get(cell), sheets_[kind + 1].get(cell)};
  }
  PTX_INLINE void set(Grid& grid, Kind kind, u32 cell, Witnesses witnesses) {
    set_one(grid, kind, false, cell, witnesses.first);
    set_one(grid, kind, true, cell, witnesses.second);
  }
  PTX_INLINE void set_one(Grid& grid, Kind kind, bool is_second, u32 cell, Stamp stamp) {
    if (!PTX_LIKELY(sheets_[kind + is_second].try_to_set(cell, stamp))) {
      sheets_[kind + is_second].set(grid, cells(), cell, stamp);
    }
  }

  Lock lock;
  u8 open_stripes = 0;

 private:
  friend class Area;

  enum class State : u8 { kFresh, kStriped, kOwned, kShared };
  static constexpr u32 kSheets = 4, kStripes = 8;
  // The owners are kept in the first sheet of writes, with this for those that have not written.
  static constexpr Stamp kOnlyRead = kAgreed;

  u32 cells() const { return kPageBytes >> shift_; }
  void spread_stripes(Grid& grid, const StampLayout& stamps);

  State state_ = State::kFresh;
  u8 shift_ = 0;
  u8 cell_bytes_ = 0;
  u8 stripe_count_ = 0;
  u8 stripes_allowed_ = kStripes;
  u8 packings_ = 0;
  Sheet sheets_[kSheets];
  Page* next_ = nullptr;  // In its area.
  u64 first_actor_ = 0;   // The owner of cell 0, while it is striped.
  Stripe stripes_[kStripes];
};

// A write races with all that its thread's reads do, up to those of the same time.
PTX_INLINE Stamp Page::owner_after(u32 cell, Stamp stamp, Access access,
                                   const StampLayout& stamps) const {
  const Stamp owner = sheets_[kWrites].get(cell);
  if (owner && stamps.actor(owner ^ stamp)) return 0;
  if (access != Access::kRead) return stamp;
  if (!owner || owner & kOnlyRead) return stamp | kOnlyRead;
  return stamps.time(owner ^ stamp) ? 0 : owner;
}

}  // namespace ptx
