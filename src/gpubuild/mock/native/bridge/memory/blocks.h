// The blocks that torch's caching allocator has handed out, by the address that the program got.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace bridge {

using PoolId = std::pair<unsigned long long, unsigned long long>;

struct Block {
  void* address;     // The program's.
  void* in_segment;  // The allocator's. The same, for memory that keeps its own bounds.
  size_t bytes;
  int device;
  cudaStream_t stream;
  PoolId pool;
  // A graph goes on using its pool's blocks after they are freed, until their segment is.
  bool outlives_free;
  bool is_held_back = false;  // By record_stream, until the allocator has seen the work finish.
};

class Blocks {
 public:
  static Blocks& Get();

  // Fills in the address. `noun` is what reports call the block, or null to give it no bounds.
  void* Open(Block block, const char* noun);
  // Each takes the program's address and returns the allocator's, or the same if it is unknown.
  void* Close(void* address);
  void* InSegment(const void* address);
  // Zero if it is unknown.
  size_t BytesAt(const void* address);

  void NoteHeldBack(const void* address);
  // The allocator may hand the block out again. After record_stream, that is later than Close.
  void NoteReusable(void* in_segment);
  void NoteSegmentFreed(void* segment, size_t bytes);

  // For checkpoints of a graph's pool, by the allocator's address.
  std::map<void*, Block> LiveIn(int device, PoolId pool);
  void Restore(int device, PoolId pool, const std::map<void*, Block>& live);

 private:
  using Shelf = std::tuple<int, cudaStream_t, PoolId>;  // A block is reused only within one.

  void TakeOverRaces(const Block& block);
  void EndAddress(const Block& block);
  void EndAddressesOfFinishedWork();

  std::recursive_mutex mutex_;
  std::unordered_map<const void*, Block> live_;
  std::map<std::pair<void*, size_t>, Block> kept_for_graphs_;  // By `in_segment` and `bytes`.
  std::unordered_map<void*, Block> not_yet_reusable_;          // By `in_segment`.
  std::map<Shelf, std::deque<Block>> reusable_;  // Other streams may still be using these.
  std::vector<void*> used_by_unfinished_work_;
  bool cache_is_fresh_ = true;  // Until a block is freed that could not be refreshed then.
};

}  // namespace bridge
