#include "residents.h"

#include <stdlib.h>
#include <string.h>

namespace ptx {

// The lanes come before their stacks, as they say how much of those is in use.
template <class Visit>
void Residents::for_each_part(Visit visit) const {
  visit(grid_.ctaid, sizeof grid_.ctaid);
  visit(grid_.block, sizeof(Block));
  visit(grid_.shared, grid_.shared_bytes);
  if (grid_.shared_marks) visit(grid_.shared_marks, grid_.shared_bytes);
  visit(lanes_, count_ * sizeof(Lane));
  for (const Lane* lane = lanes_; lane != lanes_ + count_; ++lane) {
    if (lane->state == State::kExited) continue;
    u8* const in_use = static_cast<u8*>(lane->fiber.stack_pointer);
    visit(in_use, lane->stack_bottom + grid_.program->stack_bytes - in_use);
    visit(lane->local, lane->local_used);
  }
}

Residents::~Residents() {
  while (Saved* const saved = first_) {
    first_ = saved->next;
    free(saved);
  }
}

bool Residents::put_aside() {
  u64 total = sizeof(Saved);
  for_each_part([&](void*, u64 bytes) { total += bytes; });
  Saved* const saved = static_cast<Saved*>(malloc(total));
  if (!saved) return false;
  u8* to = reinterpret_cast<u8*>(saved + 1);
  for_each_part([&](void* part, u64 bytes) {
    memcpy(to, part, bytes);
    to += bytes;
  });
  saved->next = nullptr;
  (first_ ? last_->next : first_) = saved;
  last_ = saved;
  return true;
}

void Residents::bring_back() {
  Saved* const saved = first_;
  first_ = saved->next;
  const u8* from = reinterpret_cast<u8*>(saved + 1);
  for_each_part([&](void* part, u64 bytes) {
    memcpy(part, from, bytes);
    from += bytes;
  });
  free(saved);
}

}  // namespace ptx
