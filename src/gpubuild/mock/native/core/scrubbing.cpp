#include "core/scrubbing.h"

#include <dlfcn.h>
#include <string.h>

#include <atomic>
#include <cstdlib>

namespace mock {
namespace {

// Larger blocks mostly go back to the system, and may never have been touched.
constexpr size_t kMostBytesScrubbed = 1 << 20;

using Free = void (*)(void*);
using BlockSize = size_t (*)(void*);

std::atomic<Free> next_free{nullptr};
std::atomic<BlockSize> size_to_scrub{nullptr};  // Null while scrubbing is off.

#ifdef __x86_64__
constexpr char kOldestGlibc[] = "GLIBC_2.2.5";
#else
constexpr char kOldestGlibc[] = "GLIBC_2.17";
#endif

bool InSameLibrary(void* first, void* second) {
  Dl_info a, b;
  return dladdr(first, &a) && dladdr(second, &b) && a.dli_fbase == b.dli_fbase;
}

// dlsym alone would pass over glibc's debugging allocator, whose symbols all need a version.
void* NextAllocators(const char* name) {
  void* versioned = dlvsym(RTLD_NEXT, name, kOldestGlibc);
  return InSameLibrary(versioned, reinterpret_cast<void*>(malloc)) ? versioned
                                                                   : dlsym(RTLD_NEXT, name);
}

// Null for a call from within the search itself, whose block is then left.
Free NextFree() {
  if (Free found = next_free.load(std::memory_order_relaxed)) return found;
  static std::atomic<bool> searching{false};
  if (!searching.exchange(true)) next_free = reinterpret_cast<Free>(NextAllocators("free"));
  return next_free;
}

// Searching clears dlerror(), so it should not happen at some later free.
__attribute__((constructor)) void FindFreeAtStart() { NextFree(); }

// Null unless it comes from the same allocator as the next `free`.
BlockSize FindBlockSize() {
  void* function = NextAllocators("malloc_usable_size");
  const bool same = InSameLibrary(function, reinterpret_cast<void*>(NextFree()));
  return same ? reinterpret_cast<BlockSize>(function) : nullptr;
}

}  // namespace

void SetScrubbing(bool on) {
  static const BlockSize block_size = FindBlockSize();
  size_to_scrub = on ? block_size : nullptr;
}

}  // namespace mock

extern "C" void free(void* block) noexcept {
  if (!block) return;
  if (const mock::BlockSize size_of = mock::size_to_scrub.load(std::memory_order_relaxed)) {
    if (const size_t bytes = size_of(block); bytes <= mock::kMostBytesScrubbed) {
      explicit_bzero(block, bytes);
    }
  }
  if (const mock::Free next = mock::NextFree()) next(block);
}
