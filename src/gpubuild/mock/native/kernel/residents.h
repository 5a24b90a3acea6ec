// The blocks of a cooperative launch that wait for their turn.
//
// All blocks use the same stacks and shared memory. One that gives way is copied out, and only what
// is in use: a few hundred bytes for each thread, where a stack of its own would take whole pages.
#pragma once

#include "block.h"

namespace ptx {

class Residents {
 public:
  Residents(Grid& grid, Lane* lanes, u32 count) : grid_(grid), lanes_(lanes), count_(count) {}
  Residents(const Residents&) = delete;
  ~Residents();

  bool empty() const { return first_ == nullptr; }
  // Puts the current block last. False if the host has no room.
  bool put_aside();
  // Makes the first block the current one.
  void bring_back();

 private:
  struct Saved {
    Saved* next;
  };

  template <class Visit>
  void for_each_part(Visit visit) const;

  Grid& grid_;
  Lane* const lanes_;
  const u32 count_;
  Saved* first_ = nullptr;
  Saved* last_ = nullptr;
};

}  // namespace ptx
