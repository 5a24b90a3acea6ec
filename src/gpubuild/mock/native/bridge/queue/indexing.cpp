#include "bridge/queue/indexing.h"

#include <ATen/ops/arange.h>

#include <bit>
#include <set>

namespace bridge {
namespace {

bool PicksSlices(const std::string& op) {
  static const auto* ops =
      new std::set<std::string>{"aten::index_add_", "aten::index_copy_", "aten::index_fill_",
                                "aten::index_reduce_", "aten::index_select"};
  return ops->count(op) > 0;
}

bool PicksElements(const std::string& op) {
  static const auto* ops = new std::set<std::string>{"aten::gather", "aten::scatter_",
                                                     "aten::scatter_add_", "aten::scatter_reduce_"};
  return ops->count(op) > 0;
}

// Sorting would cost far more than the operator did, unless they are few and far between.
std::vector<int64_t> AscendingOnce(c10::IntArrayRef values) {
  if (values.empty()) return {};
  const auto [least, most] = std::ranges::minmax(values);
  const size_t words = (most - least) / 64 + 1;
  std::vector<int64_t> ascending;
  if (words > values.size()) {
    ascending = values.vec();
    std::ranges::sort(ascending);
    ascending.erase(std::unique(ascending.begin(), ascending.end()), ascending.end());
    return ascending;
  }
  std::vector<uint64_t> bits(words);
  for (const int64_t value : values)
    bits[(value - least) / 64] |= uint64_t{1} << (value - least) % 64;
  for (size_t i = 0; i < words; ++i) {
    for (; bits[i]; bits[i] &= bits[i] - 1)
      ascending.push_back(least + 64 * i + std::countr_zero(bits[i]));
  }
  return ascending;
}

class Picking {
 public:
  explicit Picking(const at::Tensor& self) : self_(self), is_indexed_(self.dim()) {}

  void Add(int64_t dim, const at::Tensor& index) {
    const at::Tensor offsets =
        index.to(c10::kLong).remainder(self_.size(dim)).mul_(self_.stride(dim));
    offsets_ = offsets_.defined() ? offsets_.add(offsets) : offsets;
    is_indexed_[dim] = true;
  }

  std::optional<Picked> Finish() const {
    if (!offsets_.defined()) return std::nullopt;
    const at::Tensor flat = offsets_.contiguous();
    const c10::IntArrayRef elements(flat.const_data_ptr<int64_t>(), flat.numel());
    Picked picked{AscendingOnce(elements), is_indexed_};
    for (int64_t& offset : picked.offsets) offset *= self_.itemsize();
    return picked;
  }

 private:
  const at::Tensor& self_;
  at::Tensor offsets_;
  std::vector<bool> is_indexed_;
};

std::optional<Picked> PickedByList(const at::Tensor& self, Arguments indices, CpuViews& views) {
  Picking picking(self);
  int64_t dim = 0;
  for (const c10::IValue& given : indices) {
    if (!given.isTensor() || !given.toTensor().defined()) {
      ++dim;
      continue;
    }
    const at::Tensor index = views.ViewOf(given.toTensor());
    if (IsMask(index) && index.dim() == 0) return std::nullopt;
    if (IsMask(index)) {
      for (const at::Tensor& along : index.nonzero().unbind(1)) picking.Add(dim++, along);
    } else {
      picking.Add(dim++, index);
    }
  }
  return picking.Finish();
}

std::optional<Picked> PickedAlong(const at::Tensor& self, int64_t dim, const at::Tensor& index,
                                  bool picks_elements) {
  if (picks_elements && index.dim() != self.dim()) return std::nullopt;
  Picking picking(self);
  picking.Add(dim, index);
  for (int64_t other = 0; picks_elements && other < self.dim(); ++other) {
    std::vector<int64_t> shape(self.dim(), 1);
    shape[other] = index.size(other);
    if (other != dim) picking.Add(other, at::arange(index.size(other), c10::kLong).view(shape));
  }
  return picking.Finish();
}

}  // namespace

std::optional<Picked> PickedBy(const c10::FunctionSchema& schema, Arguments arguments,
                               CpuViews& views) {
  const std::string& op = schema.name();
  const bool takes_list = op == "aten::index" || op == "aten::_index_put_impl_";
  if (!takes_list && !PicksSlices(op) && !PicksElements(op)) return std::nullopt;
  const at::Tensor& self = arguments[0].toTensor();
  if (self.dim() == 0 || self.numel() == 0) return std::nullopt;
  if (takes_list) return PickedByList(self, arguments[1].toListRef(), views);
  return PickedAlong(self, c10::maybe_wrap_dim(arguments[1].toInt(), self.dim()),
                     views.ViewOf(arguments[2].toTensor()), PicksElements(op));
}

}  // namespace bridge
