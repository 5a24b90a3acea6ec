// Makes up for the types that some of torch's CUDA kernels take or give and its CPU kernels do not.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace bridge {

inline bool IsHalfOrBfloat(c10::ScalarType type) {
  return type == c10::kHalf || type == c10::kBFloat16;
}

class Retyping {
 public:
  // Widens those of the operator's arguments that need it.
  Retyping(const c10::FunctionSchema& schema, c10::IValue* arguments);

  // Gives the results the types that they have on CUDA.
  void Finish(c10::IValue* results) const;

 private:
  size_t results_to_narrow_ = 0;  // The first so many.
  c10::ScalarType narrow_type_ = c10::kHalf;
};

}  // namespace bridge
