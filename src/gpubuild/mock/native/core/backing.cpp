#include "core/backing.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/support.h"

namespace mock {
namespace {

constexpr char kFreshByte = '\xff';
constexpr size_t kBackingAlignment = 512;
constexpr size_t kLazyFromBytes = 1 << 20;
// Large enough that a whole card stays far below the kernel's limit of 65,530 mappings.
constexpr size_t kPatternBytes = 16 << 20;

// A file of fresh bytes, which large blocks map copy-on-write, over and over.
struct Pattern {
  Pattern() {
    const std::string piece(kLazyFromBytes, kFreshByte);
    for (size_t done = 0; done < kPatternBytes && usable; done += piece.size()) {
      usable = WriteAll(file.get(), piece.data(), piece.size());
    }
  }

  File file{memfd_create("mock-cuda-fresh-memory", MFD_CLOEXEC)};
  bool usable = true;
};

std::shared_ptr<char> LazyBacking(size_t bytes) {
  const Pattern& pattern = Immortal<Pattern>();
  if (!pattern.usable) return nullptr;
  constexpr int kFlags = MAP_PRIVATE | MAP_NORESERVE;
  void* range = mmap(nullptr, bytes, PROT_NONE, kFlags | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  std::shared_ptr<char> backing(static_cast<char*>(range), [bytes](char* p) { munmap(p, bytes); });
  for (size_t done = 0; done < bytes; done += kPatternBytes) {
    void* piece = mmap(backing.get() + done, std::min(kPatternBytes, bytes - done),
                       PROT_READ | PROT_WRITE, kFlags | MAP_FIXED, pattern.file.get(), 0);
    if (piece == MAP_FAILED) return nullptr;
  }
  return backing;
}

}  // namespace

std::shared_ptr<char> NewBacking(size_t bytes) {
  if (bytes >= kLazyFromBytes) return LazyBacking(bytes);
  // A spare byte keeps the address just past the end out of any other pinned allocation.
  void* block = nullptr;
  if (posix_memalign(&block, kBackingAlignment, bytes + 1) != 0) return nullptr;
  memset(block, kFreshByte, bytes);
  return {static_cast<char*>(block), free};
}

}  // namespace mock
