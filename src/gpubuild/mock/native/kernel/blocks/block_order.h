// The order in which a launch starts its blocks. It follows the seed.
//
// Blocks are shuffled in batches of neighbours, which use memory that lies together. A core takes
// a batch at a time.
#pragma once

#include "scalars.h"

namespace ptx {

class BlockOrder {
 public:
  // The places in the order that one core has taken and not yet started.
  struct Batch {
    u64 next = 0;
    u64 end = 0;
    u64 next_block = 0;
  };

  BlockOrder(u64 blocks, u32 threads, u64 seed);

  // Gives the index of the block to start next. False if none is left.
  bool take(Batch& batch, u64& block);
  u64 batches() const { return batches_; }
  u64 batches_left() const;

  // Leaves the rest in the order of their indices, as a card would start them. Kernels whose blocks
  // wait for each other count on that. Only for a launch on one core.
  void stop_shuffling(Batch& batch);
  bool is_shuffled() const { return is_shuffled_; }

 private:
  u64 place_of(u64 block) const;

  const u64 blocks_;
  u64 batch_size_;
  u64 batches_;
  // The batch in place i is (factor * i + shift) % batches.
  u64 factor_ = 1;
  u64 inverse_factor_ = 1;
  u64 shift_ = 0;
  u64 batches_taken_ = 0;
  bool is_shuffled_;
  // Once the shuffling has stopped.
  bool goes_by_index_ = false;
  u64 places_shuffled_ = 0;
  u64 next_index_ = 0;
};

}  // namespace ptx
