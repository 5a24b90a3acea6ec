// The tensors among an operator's arguments and results.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <algorithm>

namespace bridge {

using Arguments = c10::ArrayRef<c10::IValue>;

// By its elements: a list that TorchScript made need not have the type that C++ would give it.
inline bool IsListOfTensors(const c10::IValue& value) {
  return value.isList() && std::ranges::any_of(value.toListRef(), &c10::IValue::isTensor);
}

inline bool IsWritten(const c10::Argument& parameter) {
  return parameter.alias_info() && parameter.alias_info()->isWrite();
}

inline bool TakesIndices(const c10::Argument& parameter) {
  const auto list = parameter.type()->cast<c10::ListType>();
  return list && list->getElementType()->kind() == c10::TypeKind::OptionalType;
}

inline bool IsMask(const at::Tensor& index) {
  return index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte;
}

template <typename Visit>
void ForEachTensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!IsListOfTensors(value)) return;
  for (const c10::IValue& element : value.toListRef()) ForEachTensor(element, visit);
}

template <typename Convert>
c10::IValue MapTensors(const c10::IValue& value, const Convert& convert) {
  if (value.isTensor()) return convert(value.toTensor());
  if (!IsListOfTensors(value)) return value;
  c10::impl::GenericList mapped(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef())
    mapped.push_back(MapTensors(element, convert));
  return mapped;
}

inline std::vector<at::Tensor> TensorsIn(Arguments values) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& value : values)
    ForEachTensor(value, [&](const at::Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

inline bool HaveSameShape(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.strides() == b.strides() &&
         a.storage_offset() == b.storage_offset();
}

}  // namespace bridge
