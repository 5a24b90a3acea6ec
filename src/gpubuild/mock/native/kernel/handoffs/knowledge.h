// What each thread of a block has learnt from flags in global memory. See handoffs.h.
#pragma once

#include "array.h"

namespace ptx {

// In the graph of hand-offs. It stands for all the releases that it leads to. Zero is none.
using Node = u32;

class Knowledge {
 public:
  // Each holds all that the next does.
  enum Level : u32 {
    kSeen,     // The flag has been read, but a fence must still follow.
    kInBlock,  // What threads of this block released is ordered.
    kInGrid,
  };

  Knowledge(Grid& grid, u32 threads) : grid_(grid), threads_(threads) {}

  Node of(u32 thread, Level level) const { return has_any_ ? known_[thread].at[level] : 0; }
  void learn(u32 thread, Node node, Level level);
  void fence(u32 thread, Level level);
  void forget() {
    has_any_ = false;
    news_for_block_ = news_in_warps_ = 0;
  }

  void meet_block() {
    if (news_for_block_) pool_in_block();
  }
  void meet_lanes(u32 warp, u32 lanes, bool is_whole_warp) {
    if (news_in_warps_ >> warp & 1) pool_in_warp(warp, lanes, is_whole_warp);
  }
  // For a named barrier or a flag in shared memory. The whole block learns it at once, which can
  // hide a race but not invent one.
  void publish(u32 thread) {
    if (news_for_block_ >> thread / kWarpSize & 1) tell_block(thread);
  }

 private:
  struct Known {
    Node at[3];

    bool operator==(const Known& other) const {
      return at[0] == other.at[0] && at[1] == other.at[1] && at[2] == other.at[2];
    }
  };

  Known joined(const Known& a, const Known& b) const;
  void note_news(u32 thread);
  void pool_in_block();
  void pool_in_warp(u32 warp, u32 lanes, bool is_whole_warp);
  void tell_block(u32 thread);

  Grid& grid_;
  const u32 threads_;
  Array<Known> known_;
  Known told_ = {};
  bool has_any_ = false;
  // A bit for each warp that knows more than the block, or whose lanes differ.
  u32 news_for_block_ = 0;
  u32 news_in_warps_ = 0;
};

}  // namespace ptx
