#include "bridge/queue/waits.h"

#include <c10/core/Event.h>

#include <set>

namespace bridge {
namespace {

// The host needs their result, the size of their result, or a solver's verdict.
bool AlwaysWaits(const std::string& op) {
  static const auto* ops = new std::set<std::string>{
      "aten::_cholesky_solve_helper",
      "aten::_ctc_loss",
      "aten::_ctc_loss_backward",
      "aten::_linalg_eigh",
      "aten::_linalg_eigvals",
      "aten::_linalg_svd",
      "aten::_local_scalar_dense",
      "aten::_unique",
      "aten::_unique2",
      "aten::bincount",
      "aten::cholesky",
      "aten::cholesky_inverse",
      "aten::equal",
      "aten::linalg_eig",
      "aten::linalg_eigvals",
      "aten::linalg_lstsq",
      "aten::linalg_matrix_exp",
      "aten::masked_select",
      "aten::nonzero",
      "aten::unique_consecutive",
      "aten::unique_dim",
      "aten::unique_dim_consecutive",
  };
  return ops->count(op) > 0 || op.starts_with("aten::_to_sparse");
}

bool IsOnGpu(const c10::IValue& value) { return value.isTensor() && value.toTensor().is_cuda(); }

// A mask is turned into indices, and indices and values on the host are copied up.
bool IndexingWaits(const std::string& op, Arguments arguments) {
  const std::vector<at::Tensor> indices = TensorsIn(arguments.slice(1, 1));
  if (std::ranges::any_of(indices, &at::Tensor::is_cpu)) return true;
  if (op != "aten::_index_put_impl_" || IsOnGpu(arguments[2]))
    return std::ranges::any_of(indices, IsMask);
  const bool is_masked_fill = indices.size() == 1 && IsMask(indices[0]) && !arguments[3].toBool();
  return !is_masked_fill;
}

}  // namespace

bool WaitsForDevice(const c10::FunctionSchema& schema, Arguments arguments) {
  const std::string& op = schema.name();
  if (AlwaysWaits(op)) return true;
  if (op == "aten::index" || op == "aten::_index_put_impl_") return IndexingWaits(op, arguments);
  if (op == "aten::repeat_interleave") return arguments[1].isNone();  // With no output_size.
  if (op == "aten::masked_fill_") return IsOnGpu(arguments[2]);
  if (op == "aten::index_fill_") return IsOnGpu(arguments[3]);
  if (op == "aten::histc")
    return arguments[2].toScalar().equal(0) && arguments[3].toScalar().equal(0);
  if (op == "aten::fill_") {
    return IsOnGpu(arguments[1]) &&
           arguments[0].toTensor().device() != arguments[1].toTensor().device();
  }
  if (op == "aten::bernoulli_" && arguments[1].isTensor()) return !IsOnGpu(arguments[1]);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& parameter = schema.arguments()[i].name();
    if (parameter == "check_errors") return arguments[i].toBool();
    if (parameter == "unsafe" && op == "aten::segment_reduce") return !arguments[i].toBool();
  }
  return false;
}

std::optional<c10::cuda::CUDAStream> StreamOfOtherDevice(Arguments arguments, c10::Device device) {
  if (arguments.size() < 2 || !IsOnGpu(arguments[1])) return std::nullopt;
  const c10::Device other = arguments[1].toTensor().device();
  if (other == device) return std::nullopt;
  return c10::cuda::getCurrentCUDAStream(other.index());
}

void MakeWait(c10::cuda::CUDAStream waiting, c10::cuda::CUDAStream awaited) {
  c10::Event event(c10::kCUDA);
  event.record(awaited.unwrap());
  event.block(waiting.unwrap());
}

}  // namespace bridge
