#include "import/tflite/identical.h"

#include <algorithm>
#include <functional>
#include <set>

namespace tf2onnx::tflite {
namespace {

// Tensors that share a buffer are not read.
bool BytesMatch(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && (a.data() == b.data() || a.view() == b.view());
}

bool LevelsMatch(const SparseLevel& a, const SparseLevel& b) {
  return a.is_compressed == b.is_compressed && a.dense_size == b.dense_size && a.segments == b.segments &&
         a.indices == b.indices;
}

bool EncodingsMatch(const TensorInfo& a, const TensorInfo& b) {
  if (a.blocks.has_value() != b.blocks.has_value() || a.sparsity.has_value() != b.sparsity.has_value()) return false;
  if (a.blocks && b.blocks &&
      (a.blocks->scales_tensor != b.blocks->scales_tensor || a.blocks->size != b.blocks->size)) {
    return false;
  }
  if (a.sparsity && b.sparsity &&
      (a.sparsity->traversal_order != b.sparsity->traversal_order || a.sparsity->block_map != b.sparsity->block_map ||
       !std::ranges::equal(a.sparsity->levels, b.sparsity->levels, LevelsMatch))) {
    return false;
  }
  return a.dtype == b.dtype && a.is_int4 == b.is_int4 && a.quantization == b.quantization;
}

bool TensorsMatch(const TensorInfo& a, const TensorInfo& b) {
  return a.limitation.empty() && b.limitation.empty() && a.dims == b.dims && a.shape == b.shape &&
         a.is_variable == b.is_variable && EncodingsMatch(a, b) && BytesMatch(a.data, b.data);
}

class SubgraphComparer {
 public:
  explicit SubgraphComparer(const Model& model) : model_(model) {}

  bool AreSame(int64_t first, int64_t second) && {
    if (!Schedule(first, second)) return false;
    while (!pending_.empty()) {
      const Subgraph& a = model_.subgraphs[pending_.back().first];
      const Subgraph& b = model_.subgraphs[pending_.back().second];
      pending_.pop_back();
      if (a.inputs != b.inputs || a.outputs != b.outputs ||
          !std::ranges::equal(a.operators, b.operators, std::bind_front(&SubgraphComparer::OperatorsMatch, this)) ||
          !std::ranges::equal(a.tensors, b.tensors, TensorsMatch)) {
        return false;
      }
    }
    return true;
  }

 private:
  // Two subgraphs are taken to match until their turn comes.
  bool Schedule(int64_t a, int64_t b) {
    if (std::min(a, b) < 0 || std::max(a, b) >= std::ssize(model_.subgraphs)) return false;
    if (a != b && seen_.emplace(a, b).second) pending_.emplace_back(a, b);
    return true;
  }

  bool OptionsMatch(const Attrs::Entry& a, const Attrs::Entry& b) {
    if (a.first != b.first) return false;
    const auto* x = a.second.GetIf<int64_t>();
    const auto* y = b.second.GetIf<int64_t>();
    return a.first.ends_with("subgraph") && x != nullptr && y != nullptr ? Schedule(*x, *y) : a.second == b.second;
  }

  bool OperatorsMatch(const Operator& a, const Operator& b) {
    return a.limitation.empty() && b.limitation.empty() && a.name == b.name && a.is_custom == b.is_custom &&
           a.inputs == b.inputs && a.outputs == b.outputs && a.intermediates == b.intermediates &&
           BytesMatch(a.custom_options, b.custom_options) &&
           std::ranges::equal(a.options, b.options, std::bind_front(&SubgraphComparer::OptionsMatch, this));
  }

  const Model& model_;
  std::set<std::pair<int64_t, int64_t>> seen_;
  std::vector<std::pair<int64_t, int64_t>> pending_;
};

}  // namespace

bool AreIdentical(const Model& model, const Signature& a, const Signature& b) {
  return a.inputs == b.inputs && a.outputs == b.outputs &&
         SubgraphComparer(model).AreSame(static_cast<int64_t>(a.subgraph), static_cast<int64_t>(b.subgraph));
}

}  // namespace tf2onnx::tflite
