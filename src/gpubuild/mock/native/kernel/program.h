// What the translator says about a kernel, besides its code.
#pragma once

#include "../kernel_abi.h"
#include "scalars.h"

namespace ptx {

struct Thread;

enum class Space : u8 { kGeneric, kGlobal, kConst, kShared, kLocal, kParam };
enum class Access : u8 { kRead, kWrite, kAtomic };

// An instruction that can stop the kernel. Code names it by its index in `Program::sites`.
struct Site {
  const char* file;  // Null without -lineinfo.
  u32 line;
  Space space = Space::kGeneric;
  Access access = Access::kRead;
  u32 bytes = 0;
};

// A shared variable or a kernel parameter.
struct Region {
  const char* name;
  u32 offset;  // In the storage that holds all the regions of its space.
  u32 bytes;
};

constexpr u32 kDynamicBytes = ~0u;

// The place in a variable's initial value that holds the address of an earlier variable.
struct Relocation {
  u64 offset;
  u32 target;
  s64 addend;
};

template <class T>
struct List {
  const T* items;
  u32 count;

  const T* begin() const { return items; }
  const T* end() const { return items + count; }
  const T& operator[](u32 index) const { return items[index]; }
};

// A __device__ or __constant__ variable.
struct Variable {
  const char* name;
  u64 bytes;
  const char* initial;  // The rest, after `initial_bytes`, is zero.
  u64 initial_bytes;
  List<Relocation> relocations;
};

struct Program {
  void (*entry)(Thread&);
  bool threads_interact;  // If not, each thread runs to its end before the next one starts.
  u32 stack_bytes;
  u32 local_bytes;
  List<Site> sites;
  List<Region> parameters;
  List<Region> shared;
  List<Variable> variables;
};

MockStatus run(const Program& program, const MockLaunch* launch, MockStop* stop);

}  // namespace ptx
