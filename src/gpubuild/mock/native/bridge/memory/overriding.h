// Overrides a virtual method of a class whose definition torch keeps to itself.
//
// A subclass is out of the question, and a wrapper would have to pass on some forty methods, which
// differ in each version of torch. This relies on the Itanium C++ ABI, as all of Linux does.
#pragma once

#include <c10/util/Exception.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <type_traits>
#include <utility>

namespace bridge {

template <typename Self, typename Result, typename... Arguments>
using MethodOf = std::conditional_t<std::is_const_v<Self>,
                                    Result (std::remove_const_t<Self>::*)(Arguments...) const,
                                    Result (std::remove_const_t<Self>::*)(Arguments...)>;

// Holds for all objects of the class of `object`. Stores the method that it had in `original`.
template <typename Self, typename Result, typename... Arguments>
void Override(std::type_identity_t<Self>* object,
              std::type_identity_t<MethodOf<Self, Result, Arguments...>> method,
              Result (*replacement)(Self*, Arguments...),
              std::type_identity_t<Result (**)(Self*, Arguments...)> original = nullptr) {
  uintptr_t offset;  // Into the table. Its lowest bit marks a virtual method, except on ARM.
  memcpy(&offset, &method, sizeof offset);
  uintptr_t table;
  memcpy(&table, static_cast<const void*>(object), sizeof table);
  const uintptr_t slot = table + (offset & ~uintptr_t{1}), page = getpagesize();
  TORCH_CHECK(
      mprotect(reinterpret_cast<void*>(slot / page * page), page, PROT_READ | PROT_WRITE) == 0,
      "mock CUDA: cannot take over torch's allocator");
  auto& entry = *reinterpret_cast<decltype(replacement)*>(slot);
  if (original) *original = entry;
  entry = replacement;
}

}  // namespace bridge
