// What threads have handed to each other through flags in global memory.
//
// Vector clocks would need an entry for each block in each thread. Instead, a release or an acquire
// adds one node to a graph, and what a thread knows is a node. The graph is searched only when two
// threads really use the same memory. Only a launch that stays on one core has flags.
#pragma once

#include "handoffs/knowledge.h"
#include "tables.h"

namespace ptx {

// What came before the write of a flag, in the writer's block. Times are that block's.
struct Release {
  u32 time;
  u32 thread;
  u32 block_met;  // Any thread's accesses until then are ordered before the writer.
  u32 warp_met;
  u32 block_fence;   // The latest fence that is ordered before it,
  u32 device_fence;  // and the latest for the whole grid.
  Node node;
  bool has_own_fence;
};

constexpr u32 kAnyTime = ~0u;

// The fences of neighbouring lanes, one right after the other.
struct FenceRun {
  u32 time;  // Of the first.
  u32 block_met;
  u32 warp_met;
  u16 thread;
  u8 count;
  bool is_for_device : 1;
  bool has_learnt : 1;  // From flags, which may have handed it any access.
};

class Handoffs {
 public:
  // A release continues the flag's chain, so its reader learns of all the earlier ones too.
  struct Flag {
    Node latest;
    u32 chain;
    // The latest release, if it may have opened a lock that was taken with no fence after it.
    struct {
      u64 block;
      u32 index;
      u64 open_value;
      bool lacks_block_fence;
      bool lacks_device_fence;
    } unlocking;
  };

  Flag* find(const void* flag) const { return flags_.find(reinterpret_cast<u64>(flag)); }
  void fence(Grid& grid, u64 block, FenceRun fence);
  // `known` is what the writer has learnt.
  Flag& release(Grid& grid, const void* flag, u64 block, Release release, Node known);
  // Takes back what the flag's last unlocking could not promise.
  void discredit_unlocking(Flag& flag);
  Node join(Grid& grid, Node a, Node b);

  // Whether the access comes before `known`, for a thread of the same block or of another.
  bool precedes(Grid& grid, u64 block, u32 thread, u32 time, Node known, bool is_same_block);

 private:
  static constexpr u32 kMostNodes = 1 << 23;
  // After so many runs in a block, any fence counts for all that came before it in time.
  static constexpr u32 kMostFenceRuns = 4096;

  struct Links {
    Node first;
    Node second;
    u32 chain;   // Zero for a join.
    u32 search;  // The last that reached it.
  };

  struct Chain {
    u32 search;
    Node reached;  // Its latest node that the search has come to.
  };

  u32 first_fence_after(u64 block, u32 thread, u32 time, bool for_device) const;
  Node add(Grid& grid, Links links);
  bool is_on_one_chain(Node a, Node b) const {
    return nodes_[a].chain && nodes_[a].chain == nodes_[b].chain;
  }
  void start_search(Grid& grid, Node root, Node oldest);
  void reach(Grid& grid, Node node);
  bool is_reached(Node node) const;

  Growing<Links> nodes_;
  Growing<Chain> chains_;
  Map<Flag> flags_;
  Map<Growing<Release>> releases_;  // For each block, by time.
  Map<Growing<FenceRun>> fences_;   // The same.
  // The search goes breadth first, and is continued by the next question about the same node.
  u32 search_ = 0;
  Node root_ = 0;
  Node oldest_ = 0;
  Growing<Node> queue_;
  u32 next_in_queue_ = 0;
};

}  // namespace ptx
