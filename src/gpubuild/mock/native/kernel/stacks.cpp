#include "stacks.h"

#include <sys/mman.h>

namespace ptx {
namespace {

// Kernels share a few strides, and so the same pages of a mapping.
u64 stride_for(const Program& program) {
  constexpr u64 kStep = 256 << 10;
  constexpr u64 kStagger = 5 * 64;  // Keeps the stacks out of each other's cache sets.
  return ((u64(program.stack_bytes) + program.local_bytes + kStep - 1) & -kStep) + kStagger;
}

}  // namespace

// The head of a mapping. The threads' memory follows it.
struct alignas(64) Stacks::Mapping {
  u64 bytes;

  static Mapping* make(u64 bytes) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    Mapping* mapping = static_cast<Mapping*>(memory);
    mapping->bytes = bytes;
    return mapping;
  }

  static void release(Mapping* mapping) {
    if (mapping) munmap(mapping, mapping->bytes);
  }
};

// Left by the last launch of any kernel: page faults would cost a small launch more than its work.
Stacks::Mapping* Stacks::spare_ = nullptr;

Stacks::Stacks(const Program& program, u32 count)
    : stack_bytes_(program.stack_bytes),
      stride_(stride_for(program)),
      mapping_(__atomic_exchange_n(&spare_, nullptr, __ATOMIC_ACQ_REL)) {
  const u64 bytes = sizeof(Mapping) + stride_ * count;
  if (mapping_ && mapping_->bytes >= bytes) return;
  Mapping::release(mapping_);
  mapping_ = Mapping::make(bytes);
}

Stacks::~Stacks() { Mapping::release(__atomic_exchange_n(&spare_, mapping_, __ATOMIC_ACQ_REL)); }

void Stacks::assign(Thread& thread, u32 index) const {
  thread.local = reinterpret_cast<u8*>(mapping_ + 1) + index * stride_;
  thread.stack_bottom = thread.local + stride_ - stack_bytes_;
}

}  // namespace ptx
