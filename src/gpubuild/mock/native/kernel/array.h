// Zeroed memory on the heap. A large array costs only the pages that are used.
#pragma once

#include <stdlib.h>

#include "thread.h"

namespace ptx {

template <class T>
class Array {
 public:
  Array() = default;
  explicit Array(u64 count) : items_(allocate(count)) {}
  Array(const Array&) = delete;
  ~Array() { free(items_); }

  // Null if the host had no room.
  T* get() const { return items_; }
  T& operator[](u64 index) const { return items_[index]; }

  // For a running kernel, which stops if the host has no room.
  T* get_or_make(Grid& grid, u64 count) {
    if (!items_ && !(items_ = allocate(count))) stop_for_lack_of_memory(grid);
    return items_;
  }

  void swap(Array& other) {
    T* const mine = items_;
    items_ = other.items_;
    other.items_ = mine;
  }

 private:
  static T* allocate(u64 count) { return static_cast<T*>(calloc(count + 1, sizeof(T))); }

  T* items_ = nullptr;
};

}  // namespace ptx
