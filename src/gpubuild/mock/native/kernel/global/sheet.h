// One stamp for each cell of a page. They take 32 bits each for as long as all of them fit.
#pragma once

#include <stdlib.h>

#include "global/stamps.h"
#include "thread.h"

namespace ptx {

constexpr u32 kPageBytes = 4096;

// It does not know how many cells it has, or free them by itself: its page does both.
class Sheet {
 public:
  bool is_made() const { return form_ != Form::kNone; }
  // Not for a sheet that is packed.
  PTX_INLINE Stamp get(u32 cell) const {
    if (form_ == Form::kNarrow) return turned_back(static_cast<u32*>(stamps_)[cell]);
    return form_ == Form::kNone ? 0 : turned_back(static_cast<u64*>(stamps_)[cell]);
  }
  void set(Grid& grid, u32 cells, u32 cell, Stamp stamp);
  // False if it has no room for the stamp yet.
  PTX_INLINE bool try_to_set(u32 cell, Stamp stamp) {
    const u64 bits = turned(stamp);
    if (PTX_LIKELY(form_ == Form::kNarrow && bits >> 32 == 0)) {
      static_cast<u32*>(stamps_)[cell] = bits;
    } else if (form_ == Form::kWide) {
      static_cast<u64*>(stamps_)[cell] = bits;
    } else {
      return form_ == Form::kNone && !stamp;
    }
    return true;
  }

  // Each cell becomes `1 << shift`.
  void split(Grid& grid, u32 cells, u32 shift);
  // False if that would save less than half.
  bool pack(u32 cells);
  void unpack(Grid& grid, u32 cells);
  void clear() {
    free(stamps_);
    *this = {};
  }

 private:
  enum class Form : u8 { kNone, kNarrow, kWide, kPackedNarrow, kPackedWide };

  // The top bit goes to the bottom, so that it makes no stamp wide.
  static u64 turned(Stamp stamp) { return stamp << 1 | stamp >> 63; }
  static Stamp turned_back(u64 bits) { return bits >> 1 | bits << 63; }

  void replace(void* stamps, Form form);

  void* stamps_ = nullptr;
  Form form_ = Form::kNone;
};

}  // namespace ptx
