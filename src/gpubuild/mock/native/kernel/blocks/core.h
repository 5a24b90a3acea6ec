// Runs blocks on one thread of the host, each to its end unless it waits for memory to change.
//
// A block that waits is put in a queue, and another is started, until as many are live as the card
// would hold. Only a launch that stays on one core has such blocks.
#pragma once

#include "blocks/launch.h"
#include "blocks/live_block.h"

namespace ptx {

class Core {
 public:
  Core(Launch& launch, u32 number) : launch_(launch), number_(number) {}
  Core(const Core&) = delete;
  ~Core();

  // False if the host has no room.
  bool prepare() { return (idle_ = LiveBlock::make(launch_, number_)); }
  // Runs a batch of blocks, and any that they wait for. False once there is nothing left to do.
  bool run_batch();

 private:
  bool has_room() const;
  LiveBlock* start_next();
  LiveBlock* resume_next();
  void note_end(LiveBlock& block);
  void note_wait(LiveBlock& block, bool is_first_turn);
  void judge_wait(LiveBlock& block);

  Launch& launch_;
  const u32 number_;
  BlockOrder::Batch batch_;
  LiveBlock* idle_ = nullptr;  // A list.
  LiveBlock* first_waiting_ = nullptr;
  LiveBlock* last_waiting_ = nullptr;
  const LiveBlock* started_early_ = nullptr;  // By the shuffle, so it takes up no room on the card.
  u64 waiting_ = 0;
  u64 started_ = 0;
  u64 ended_ = 0;
  bool has_stopped_ = false;
  u64 quiet_turns_ = 0;  // In a row, in which a block only polled and saw no change.
  // In seconds, and negative until they are first needed.
  double quiet_since_ = -1;
  double cpu_at_last_end_ = -1;
  double cpu_at_last_change_ = -1;
  double last_judged_ = -1;
};

}  // namespace ptx
