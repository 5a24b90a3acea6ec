// The stack and the local memory of each thread of a launch. Only the pages in use cost anything.
#pragma once

#include "thread.h"

namespace ptx {

class Stacks {
 public:
  Stacks(const Program& program, u32 count);
  Stacks(const Stacks&) = delete;
  ~Stacks();

  bool ok() const { return mapping_ != nullptr; }
  void assign(Thread& thread, u32 index) const;

 private:
  struct Mapping;

  static Mapping* spare_;
  const u64 stack_bytes_;
  const u64 stride_;
  Mapping* mapping_;
};

}  // namespace ptx
