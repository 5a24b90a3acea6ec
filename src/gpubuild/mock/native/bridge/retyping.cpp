#include "bridge/retyping.h"

namespace bridge {
namespace {

c10::ScalarType TypeOf(const c10::IValue& tensor) { return tensor.toTensor().scalar_type(); }

bool IsDefinedTensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

}  // namespace

Retyping::Retyping(const c10::FunctionSchema& schema, c10::IValue* arguments) {
  const std::string& op = schema.name();
  auto widen = [&](c10::ScalarType from, c10::ScalarType to, size_t results_to_narrow) {
    for (size_t i = 0; i < schema.arguments().size(); ++i) {
      if (IsDefinedTensor(arguments[i]) && TypeOf(arguments[i]) == from)
        arguments[i] = arguments[i].toTensor().to(to);
    }
    narrow_type_ = from;
    results_to_narrow_ = results_to_narrow;
  };

  if (op == "aten::_softmax" || op == "aten::_log_softmax") {
    if (!arguments[2].toBool()) return;  // half_to_float
    arguments[0] = arguments[0].toTensor().to(c10::kFloat);
    arguments[2] = false;
  } else if (op == "aten::_softmax_backward_data" || op == "aten::_log_softmax_backward_data") {
    if (TypeOf(arguments[0]) != c10::kFloat || arguments[3].toScalarType() != c10::kHalf) return;
    arguments[3] = c10::kFloat;
    results_to_narrow_ = 1;
  } else if (schema.is_mutable()) {
    return;  // What is written to a widened copy would be lost.
  } else if (op == "aten::native_layer_norm" || op == "aten::native_layer_norm_backward") {
    // CUDA keeps the mean and the deviation in float. The CPU would round them to the input's type.
    const c10::ScalarType type = TypeOf(arguments[0]);
    if (type == c10::kHalf || type == c10::kBFloat16)
      widen(type, c10::kFloat, op == "aten::native_layer_norm" ? 1 : 3);
  } else if (op == "aten::histc") {
    const c10::ScalarType type = TypeOf(arguments[0]);
    if (c10::isIntegralType(type, /*includeBool=*/false)) widen(type, c10::kDouble, 1);
  }
}

void Retyping::Finish(c10::IValue* results) const {
  for (size_t i = 0; i < results_to_narrow_; ++i) {
    if (IsDefinedTensor(results[i])) results[i] = results[i].toTensor().to(narrow_type_);
  }
}

}  // namespace bridge
