// The stamps of 4 KiB of global memory that a launch may write.
//
// While each element of a page is used only by its own thread, and the next by the next, there can
// be no race in it, and a few stripes stand for all its stamps. Otherwise it has cells, as large as
// its smallest access, with a stamp in each of four sheets. Sheets are made when they are first
// needed, and packed when they have gone out of use.
#pragma once

#include "blocks/lock.h"
#include "global/stamps.h"

namespace ptx {

constexpr u32 kPageBytes = 4096;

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
  enum Kind : u32 { kReads = 0, kWrites = 2 };

  ~Page();

  bool is_striped() const { return state_ <= State::kStriped; }
  // The stripe that now ends with this access, or null if it does not fit the page's pattern.
  Stripe* extend(Stamp stamp, u64 actor, u32 offset, u32 bytes, bool is_written);
  // Allows no more stripes, so that those which are open come to an end.
  void refuse_stripes() { stripes_allowed_ = 0; }

  bool has_cells_for(u32 bytes) const { return state_ == State::kCells && bytes >> shift_; }
  // No stripe may be open.
  void make_cells_for(Grid& grid, u32 bytes);
  bool has_cells() const { return state_ == State::kCells; }
  void pack();

  u32 cell_shift() const { return shift_; }
  Witnesses get(Kind kind, u32 cell) const {
    return {sheets_[kind] ? sheets_[kind][cell] : 0,
            sheets_[kind + 1] ? sheets_[kind + 1][cell] : 0};
  }
  PTX_INLINE void set(Grid& grid, Kind kind, u32 cell, Witnesses witnesses) {
    set_in(grid, kind, cell, witnesses.first);
    set_in(grid, kind + 1, cell, witnesses.second);
  }

  Lock lock;
  u8 open_stripes = 0;
  Page* next = nullptr;  // In its area.

 private:
  enum class State : u8 { kFresh, kStriped, kCells, kPacked };
  static constexpr u32 kSheets = 4, kStripes = 8;

  u32 cells() const { return kPageBytes >> shift_; }
  PTX_INLINE void set_in(Grid& grid, u32 sheet, u32 cell, Stamp stamp) {
    if (!sheets_[sheet] && stamp) make_sheet(grid, sheet);
    if (sheets_[sheet]) sheets_[sheet][cell] = stamp;
  }
  void make_sheet(Grid& grid, u32 sheet);
  void spread_stripes(Grid& grid);
  void unpack(Grid& grid);
  void split_cells(Grid& grid, u32 shift);

  State state_ = State::kFresh;
  u8 shift_ = 0;
  u8 stripe_count_ = 0;
  u8 stripes_allowed_ = kStripes;
  u8 packed_sheets_ = 0;  // A bit for each.
  u8 packings_ = 0;
  Stamp* sheets_[kSheets] = {};
  u64 first_actor_ = 0;  // The owner of cell 0, while it is striped.
  Stripe stripes_[kStripes];
};

}  // namespace ptx
