#include "blocks/block_order.h"

#include "tables.h"

namespace ptx {
namespace {

// The number whose product with `factor` leaves 1 modulo `modulus`, or zero if there is none.
u64 inverse_of(u64 factor, u64 modulus) {
  s64 inverse = 0, next_inverse = 1;
  u64 rest = modulus;
  while (factor) {
    const u64 quotient = rest / factor, remainder = rest % factor;
    const s64 following = inverse - s64(quotient) * next_inverse;
    inverse = next_inverse;
    next_inverse = following;
    rest = factor;
    factor = remainder;
  }
  return rest != 1 ? 0 : inverse < 0 ? inverse + modulus : inverse;
}

}  // namespace

BlockOrder::BlockOrder(u64 blocks, u32 threads, u64 seed)
    : blocks_(blocks), is_shuffled_(seed && blocks > 1) {
  constexpr u64 kLeastBatches = 64, kMostThreadsInBatch = 32 << 10;
  batch_size_ = 1;
  while (2 * batch_size_ * kLeastBatches <= blocks &&
         2 * batch_size_ * threads <= kMostThreadsInBatch) {
    batch_size_ *= 2;
  }
  batches_ = (blocks - 1) / batch_size_ + 1;
  if (!is_shuffled_) return;
  shift_ = scramble(seed) % batches_;
  factor_ = scramble(~seed) % batches_;
  while (!(inverse_factor_ = inverse_of(factor_, batches_))) factor_ = (factor_ + 1) % batches_;
}

bool BlockOrder::take(Batch& batch, u64& block) {
  if (goes_by_index_) {
    while (next_index_ < blocks_ && place_of(next_index_) < places_shuffled_) ++next_index_;
    if (next_index_ == blocks_) return false;
    block = next_index_++;
    return true;
  }
  if (batch.next == batch.end) {
    const u64 place = __atomic_fetch_add(&batches_taken_, 1, __ATOMIC_RELAXED);
    if (place >= batches_) return false;
    batch.next_block = (u128(factor_) * place + shift_) % batches_ * batch_size_;
    const u64 left = blocks_ - batch.next_block;
    batch.next = place * batch_size_;
    batch.end = batch.next + (left < batch_size_ ? left : batch_size_);
  }
  ++batch.next;
  block = batch.next_block++;
  return true;
}

u64 BlockOrder::batches_left() const {
  const u64 taken = __atomic_load_n(&batches_taken_, __ATOMIC_RELAXED);
  return taken < batches_ ? batches_ - taken : 0;
}

void BlockOrder::stop_shuffling(Batch& batch) {
  places_shuffled_ = batch.next;
  goes_by_index_ = true;
  is_shuffled_ = false;
}

u64 BlockOrder::place_of(u64 block) const {
  const u64 place = u128(block / batch_size_ + batches_ - shift_) * inverse_factor_ % batches_;
  return place * batch_size_ + block % batch_size_;
}

}  // namespace ptx
