#include "global/flags.h"

#include <string.h>

#include "blocks/launch.h"

namespace ptx {
namespace {

Knowledge::Level level_for(const Site& site) {
  return site.scope >= Scope::kDevice ? Knowledge::kInGrid : Knowledge::kInBlock;
}

}  // namespace

Flags::Use& Flags::use_of(u32 thread) {
  Use& use = uses_.get_or_make(grid_, threads_)[thread];
  if (use.block != block_ + 1) (use = {}).block = block_ + 1;
  return use;
}

void Flags::fence(u32 thread, const Site& fence) {
  fences_.latest = ordering_.time_in_block();
  if (!fences_.count++) fences_.first = fences_.latest;
  fences_.warps |= 1u << thread / kWarpSize;
  if (fence.scope >= Scope::kDevice) {
    fences_.latest_for_device = fences_.latest;
    ++fences_.count_for_device;
  }
  ordering_.knowledge().fence(thread, level_for(fence));
}

void Flags::release(u32 thread, const Site& access, const void* address) {
  const bool has_own_fence = access.order >= Order::kRelease;
  if (!has_own_fence && !fences_.count) return;
  const u32 now = ordering_.time_in_block(), warp = thread / kWarpSize;
  // Whatever vector clocks may order counts as ordered, which can hide a race but not invent one.
  const u32 block_met = ordering_.uses_clocks() ? now : ordering_.block_met_in_block();
  if (!has_own_fence && !(fences_.warps >> warp & 1) && fences_.first > block_met) return;
  const u32 fence = has_own_fence ? now - 1 : fences_.latest;
  const u32 device_fence = access.scope < Scope::kDevice ? 0
                           : has_own_fence               ? fence
                                                         : fences_.latest_for_device;
  const Node known = ordering_.knowledge().of(thread, Knowledge::kInBlock);
  Use& use = use_of(thread);
  // A thread that spins on an atomic has nothing new to hand over.
  const u32 covered = fence + block_met + ordering_.warp_met_in_block(warp);
  if (use.released == address && use.released_fence == covered && use.released_knowledge == known) {
    return;
  }
  use.released = address;
  use.released_fence = covered;
  use.released_knowledge = known;
  const Release release{now,   thread,       block_met, ordering_.warp_met_in_block(warp),
                        fence, device_fence, 0};
  Handoffs::Flag& flag = grid_.common->handoffs.release(grid_, address, block_, release, known);
  if (use.compared != address || access.traits & kCompares) return;
  // A lock needs one fence after it is taken, and one before it is opened.
  use.compared = nullptr;
  flag.unlocking.open_value = use.value_found;
  flag.unlocking.lacks_block_fence = fences_.count - use.fences_before + has_own_fence < 2;
  flag.unlocking.lacks_device_fence =
      fences_.count_for_device - use.device_fences_before + has_own_fence < 2;
}

void Flags::acquire(u32 thread, const Site& access, const void* address) {
  Handoffs& handoffs = grid_.common->handoffs;
  const bool needs_fence = access.traits & kCompares &&
                           (access.order == Order::kRelaxed || access.order == Order::kRelease);
  u64 value = 0;
  if (access.traits & kCompares) {
    memcpy(&value, address, access.bytes);
    Use& use = use_of(thread);
    use.compared = needs_fence ? address : nullptr;
    use.value_found = value;
    use.fences_before = fences_.count;
    use.device_fences_before = fences_.count_for_device;
  }
  for (u32 offset = 0; offset < access.bytes; offset += sizeof(u32)) {
    Handoffs::Flag* const flag = handoffs.find(static_cast<const u8*>(address) + offset);
    if (!flag) continue;
    // The lock is open again, so this thread could as well have come first. Its last holder would
    // then have had no fence to see what this one does.
    if (access.traits & kCompares && offset == 0 && value == flag->unlocking.open_value) {
      handoffs.discredit_unlocking(*flag);
    }
    ordering_.knowledge().learn(thread, flag->latest,
                                needs_fence ? Knowledge::kSeen : level_for(access));
  }
}

}  // namespace ptx
