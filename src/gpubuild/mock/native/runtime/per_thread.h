// For the entry points that `--default-stream per-thread` calls, which codegen.py writes.
#pragma once

#include <tuple>

#include "core/streams.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

template <typename... Types>
std::tuple<Types...> ParametersOf(cudaError_t (*)(Types...));

template <auto kFunction, size_t kIndex>
using Parameter = std::tuple_element_t<kIndex, decltype(ParametersOf(kFunction))>;
