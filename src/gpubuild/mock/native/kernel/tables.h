// Containers for a running kernel, which stops if the host has no room for them.
#pragma once

#include <stdlib.h>

#include <new>

#include "thread.h"

namespace ptx {

template <class T>
T* allocate_zeroed(Grid& grid, u64 count) {
  T* const items = static_cast<T*>(calloc(count, sizeof(T)));
  if (!items) stop_for_lack_of_memory(grid);
  return items;
}

constexpr u64 scramble(u64 bits) {
  bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9;
  return bits ^ bits >> 32;
}

// A list of plain values. They move when it grows.
template <class T>
class Growing {
 public:
  Growing() = default;
  Growing(const Growing&) = delete;
  ~Growing() { free(items_); }

  u32 size() const { return count_; }
  T* begin() const { return items_; }
  T* end() const { return items_ + count_; }
  T& operator[](u32 index) const { return items_[index]; }

  // Those that pass must all come first.
  template <class Test>
  T* first_that_fails(Test passes) const {
    T* first = begin();
    for (T* after = end(); first != after;) {
      T* const middle = first + (after - first) / 2;
      passes(*middle) ? first = middle + 1 : after = middle;
    }
    return first;
  }

  void push(Grid& grid, T item) {
    if (count_ == capacity_) {
      void* const larger = realloc(items_, (2 * u64(capacity_) + 2) * sizeof(T));
      if (!larger) stop_for_lack_of_memory(grid);
      items_ = static_cast<T*>(larger);
      capacity_ = 2 * capacity_ + 2;
    }
    items_[count_++] = item;
  }
  // The last item takes its place.
  void remove(u32 index) { items_[index] = items_[--count_]; }
  void clear() { count_ = 0; }

 private:
  T* items_ = nullptr;
  u32 count_ = 0;
  u32 capacity_ = 0;
};

// Values by a number. They start as `T{}` and never move.
template <class T>
class Map {
 public:
  Map() = default;
  Map(const Map&) = delete;
  ~Map() { clear(); }

  bool empty() const { return count_ == 0; }
  T* find(u64 key) const { return slots_ ? slot_for(key).value : nullptr; }

  T& at(Grid& grid, u64 key) {
    if (T* const known = find(key)) return *known;
    if (2 * count_ >= capacity_) grow(grid);
    T* const value = new (allocate_zeroed<T>(grid, 1)) T{};
    slot_for(key) = {key, value};
    ++count_;
    return *value;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (u64 index = 0; index < capacity_; ++index) {
      if (slots_[index].value) visit(*slots_[index].value);
    }
  }

  void clear() {
    if (!slots_) return;
    for_each([](T& value) {
      value.~T();
      free(&value);
    });
    free(slots_);
    slots_ = nullptr;
    count_ = capacity_ = 0;
  }

 private:
  struct Slot {
    u64 key;
    T* value;
  };

  Slot& slot_for(u64 key) const {
    for (u64 index = scramble(key);; ++index) {
      Slot& slot = slots_[index & (capacity_ - 1)];
      if (!slot.value || slot.key == key) return slot;
    }
  }

  void grow(Grid& grid) {
    Slot* const old = slots_;
    const u64 old_capacity = capacity_, capacity = capacity_ ? 2 * capacity_ : 16;
    slots_ = allocate_zeroed<Slot>(grid, capacity);
    capacity_ = capacity;
    for (u64 index = 0; index < old_capacity; ++index) {
      if (old[index].value) slot_for(old[index].key) = old[index];
    }
    free(old);
  }

  Slot* slots_ = nullptr;
  u64 count_ = 0;
  u64 capacity_ = 0;
};

}  // namespace ptx
