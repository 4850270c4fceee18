// MatMul on empty operands.

#include <algorithm>
#include <map>

#include "optimize/attention/heads.h"
#include "runtimes/onnxruntime/guards/guards.h"
#include "runtimes/onnxruntime/moved_transposes.h"
#include "runtimes/onnxruntime/workarounds.h"

namespace tf2onnx::onnxruntime {
namespace {

// For the size of a batch, the end of a Slice that keeps all unless that is zero. The products of a graph share them.
using BatchBounds = std::map<const Graph*, std::map<Dim, Value*, Dim::Order>>;

bool HasRanks(const Node& node) { return node.input(0)->has_rank() && node.input(1)->has_rank(); }

bool MayBroadcastBatches(const Value* left, const Value* right) {
  return (!left->has_rank() || left->rank() >= 2) && (!right->has_rank() || right->rank() > 2);
}

// Whether `size` may be 1 while `other` is not.
bool MayBeStretched(const Dim& size, const Dim& other) { return !size.IsAtLeast(2) && !IsBroadcastOf(size, other); }

void BroadcastLeftBatch(Node& node, const GuardContext& context) {
  Value* left = node.input(0);
  Value* right = node.input(1);
  if (!HasRanks(node)) {
    if (!MayBroadcastBatches(left, right)) return;
    Builder b(node, context.target());
    node.SetInput(0, b.Expand(left, {b.Where(b.Equal(b.SizeOf(right), 0), Sizes(b, right, 0, -2), 1), 1, 1}));
    return;
  }
  const auto may_be_stretched = [&](int64_t axis) {
    return right->dim(axis) != 1 && MayBeStretched(left->dim(axis), right->dim(axis));
  };
  if (left->rank() < right->rank() || std::ranges::none_of(Iota(-right->rank(), -2), may_be_stretched)) return;
  if (!MayLack(right, -1) && !(MayLack(right, -2) && MayLack(left, -1))) return;
  Builder b(node, context.target());
  node.SetInput(0, b.Expand(left, {Sizes(b, right, 0, -2), 1, 1}));
}

void ZeroEmptySums(Node& node, const GuardContext& context) {
  Value* left = node.input(0);
  const Value* right = node.input(1);
  Value* product = node.output();
  Shape lengths;  // Each describes the number of terms.
  if (left->has_rank()) lengths.push_back(left->dim(-1));
  if (right->has_rank()) lengths.push_back(right->dim(right->rank() == 1 ? 0 : -2));
  const bool is_one_matrix = lengths.size() == 2 && left->rank() <= right->rank() && right->rank() <= 2;
  if (is_one_matrix || !std::ranges::all_of(lengths, MayBeZero)) {
    return;
  }
  const auto hides_sums = [&](const Dim& length) {
    return product->has_rank() && VanishesWith(product->shape(), length);
  };
  if (std::ranges::any_of(lengths, hides_sums)) return;
  context.Repair(product, product->type().shape,
                 [&](Builder& b) { return b.Where(b.Equal(b.SizeOf(left), 0), 0, product); });
}

void KeepBatchTransposesOut(Node& node, const GuardContext& context) {
  if (!HasRanks(node)) return;
  const int64_t rank = node.input(0)->rank();
  if (rank < 3 || node.input(1)->rank() != rank) return;
  for (const size_t index : {0, 1}) {
    Value* x = node.input(index);
    const auto may_divide_by_zero = [&](const Ints& perm) {
      return MovesFirstAxisIntoMatrix(perm) && MayBeZero(x->dim(perm.back() == 0 ? -1 : -2));
    };
    Builder b(node, context.target());
    if (MayArriveTransposed(x, may_divide_by_zero)) node.SetInput(index, StopTransposes(x, b));
  }
}

// An operand is cut to nothing if the other is empty.
void BroadcastToEmptyBatch(Node& node, const GuardContext& context, BatchBounds& bounds) {
  const int64_t rank = std::max(node.input(0)->rank(), node.input(1)->rank());
  const auto is_unit = [](const Value* x, int64_t axis) { return x->rank() < -axis || x->dim(axis) == 1; };
  std::vector<std::pair<size_t, int64_t>> stretched;  // An operand, and an axis counted from the end.
  for (const int64_t axis : Iota(-rank, -2)) {
    for (const size_t index : {0, 1}) {
      const Value* other = node.input(1 - index);
      if (is_unit(other, axis) || !MayBeZero(other->dim(axis))) continue;
      const Value* x = node.input(index);
      if (axis == -rank && x->rank() == rank && x->dim(0) != 1 && attention::KeepsBatch(*node.output(), x->dim(0)))
        continue;
      if (is_unit(x, axis) || MayBeStretched(x->dim(axis), other->dim(axis))) stretched.emplace_back(index, axis);
    }
  }
  if (stretched.empty() || node.input(0)->rank() == 1 || node.input(1)->rank() == 1) return;

  Builder b(node, context.target());
  Value* left = node.input(0);
  if (left->rank() == rank &&
      std::ranges::all_of(Iota(-rank, -2), [&](int64_t axis) { return is_unit(node.input(1), axis); })) {
    // The kernel takes the left operand as one tall matrix, unless a Transpose was fused into it.
    const bool has_equal_ranks = node.input(1)->rank() == rank;
    const auto is_fused = [&](const Ints& perm) {
      return MovesFirstAxisIntoMatrix(perm)
                 ? has_equal_ranks
                 : std::equal(perm.begin(), perm.end() - 2, Iota(0, rank).begin()) && perm.back() == rank - 2;
    };
    if (MayArriveTransposed(left, is_fused)) node.SetInput(0, StopTransposes(left, b));
    if (!has_equal_ranks || !MayArriveTransposed(node.input(1), is_fused)) return;
  }
  for (const auto& [index, axis] : stretched) {
    Value* x = b.Unsqueeze(node.input(index), Iota(0, rank - node.input(index)->rank()));
    Value* other = node.input(1 - index);
    if (x->dim(axis) == 1) {
      node.SetInput(index, b.Slice(x, axis, 0, Sizes(b, other, axis, axis + 1)));
      continue;
    }
    Value*& bound = bounds[node.graph()][other->dim(axis)];
    if (bound == nullptr) bound = b.Mul(Sizes(b, other, axis, axis + 1), INT32_MAX);
    node.SetInput(index, b.Slice(x, axis, 0, bound));
  }
}

void BroadcastToEmptyBatches(Graph& graph, PassContext& pass) {
  const GuardContext context(pass.target);
  BatchBounds bounds;
  for (Node* node : graph.NodesWithRegions()) {
    if (!node->Is("MatMul")) continue;
    Value* left = node->input(0);
    if (HasRanks(*node)) {
      BroadcastToEmptyBatch(*node, context, bounds);
      if (node->input(0)->rank() != left->rank()) BroadcastLeftBatch(*node, context);
    } else if (MayBroadcastBatches(left, node->input(1))) {
      Builder b(*node, pass.target);
      node->SetInput(1, b.Expand(node->input(1), {b.Min(Sizes(b, left, 0, -2), 1), 1, 1}));
    }
  }
}

}  // namespace

std::vector<Workaround> MatMulGuards() {
  using enum Workaround::Stage;
  return {
      {.id = "onnxruntime/matmul-transposed-batch",
       .versions = "1.17 to 1.26",
       .fault = "A Transpose that moves an empty first axis into the matrices is fused into MatMul, which then aborts "
                "the process",
       .remedy = "A Reshape between the two",
       .ops = {"MatMul"},
       .rule = InPlace(KeepBatchTransposesOut),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/matmul-lost-batch",
       .versions = "1.17 to 1.26",
       .fault = "MatMul takes an empty right operand for one matrix, and loses its batch",
       .remedy = "Expand",
       .ops = {"MatMul"},
       .rule = InPlace(BroadcastLeftBatch),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/matmul-empty-batch",
       .versions = "1.17 to 1.26",
       .fault = "MatMul cannot broadcast a batch of one to an empty batch",
       .remedy = "A Slice or a Reshape before it; Expand if a rank is unknown",
       .pass = BroadcastToEmptyBatches,
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/matmul-without-terms",
       .versions = "1.26",
       .fault = "MatMul leaves its result uninitialized if the inner dimension is 0",
       .remedy = "Where",
       .ops = {"MatMul"},
       .rule = InPlace(ZeroEmptySums),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
  };
}

}  // namespace tf2onnx::onnxruntime
