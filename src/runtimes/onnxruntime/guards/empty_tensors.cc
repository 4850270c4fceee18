// Transforms, reductions and sums of empty tensors.

#include <algorithm>

#include "ir/onnx_ops.h"
#include "legalize/rules.h"
#include "runtimes/onnxruntime/guards/data_dependent_sizes.h"
#include "runtimes/onnxruntime/guards/guards.h"
#include "runtimes/onnxruntime/moved_transposes.h"
#include "runtimes/onnxruntime/workarounds.h"

namespace tf2onnx::onnxruntime {
namespace {

// An empty axis gets one element, which is cut off the result.
void PadEmptyAxes(Node& node, const GuardContext& context) {
  Value* x = node.input(0);
  Value* result = node.output();
  if (!x->has_rank() || !result->has_rank()) return;
  Ints axes;
  Ints triggers(x->rank(), -1);
  Shape padded = result->shape();
  const bool is_dft = node.Is("DFT");
  // Half a spectrum is never longer than its signal, so the cut leaves a one-sided DFT whole.
  for (const int64_t axis : is_dft ? Iota(0, x->rank() - 1) : Iota(2, x->rank())) {
    if (!MayBeZero(x->dim(axis))) continue;
    axes.push_back(axis);
    triggers[axis] = 0;
    padded[axis] = Dim::Unknown();
  }
  if (axes.empty()) return;
  Builder b(node, context.target());
  const bool is_one_axis = axes.size() == 1;
  Value* sizes = is_one_axis ? Sizes(b, x, axes[0], axes[0] + 1) : b.ShapeOf(x);
  // One size broadcasts to all the pads, the leading ones included.
  if (is_one_axis) triggers.insert(triggers.begin(), x->rank(), -1);
  Value* pads = b.Int64(b.Equal(sizes, b.Vector(triggers)));
  node.SetInput(0, b.Pad(x, is_one_axis ? pads : b.Vector({b.Vector(Ints(x->rank(), 0)), pads})));
  context.Repair(result, padded, [&](Builder& after) {
    Value* ends = is_one_axis ? sizes : after.Gather(sizes, after.Vector(axes));
    return after.Op("Slice", {result, after.Vector(Ints(axes.size(), 0)), ends, after.Vector(axes)});
  });
}

// A new first axis is always among those reduced.
void KeepAxesNonEmpty(Node& node, const GuardContext& context) {
  Value* x = node.input(0);
  Value* axes = node.input(1);
  if (!node.attrs().Bool("noop_with_empty_axes", false) || axes == nullptr || !MayLack(axes, 0)) return;
  if (x->has_rank() && std::ranges::none_of(x->shape(), MayBeZero)) return;
  Builder b(node, context.target());
  node.SetInputs({b.Unsqueeze(x, {0}), b.Vector({0, b.Add(axes, 1)})});
  if (!node.attrs().Bool("keepdims", true)) return;
  Value* result = node.output();
  std::optional<Shape> longer = result->type().shape;
  if (longer) longer->insert(longer->begin(), 1);
  context.Repair(result, longer, [&](Builder& after) { return after.Squeeze(result, {0}); });
}

// Only an empty batch and a size that depends on data are worth two more passes over the tensor.
void TakeMaximaAsMinima(Graph& graph, PassContext& context) {
  const DataDependentSizes data_dependent(graph);
  for (Node* node : graph.NodesWithRegions()) {
    if (node->is_erased() || !node->Is("ReduceMax") || !node->input(0)->has_rank()) continue;
    Value* x = node->input(0);
    const auto may_be_empty = [&](int64_t axis) {
      const Dim& size = x->dim(axis);
      const auto is_batch_of = [&](const Value* input) {
        return input->has_rank() && input->rank() > 0 && input->dim(0) == size;
      };
      return size == 0 ||
             (MayBeZero(size) && (data_dependent.Contains(size) || std::ranges::any_of(graph.inputs(), is_batch_of)));
    };
    const std::optional<Ints> axes = node->input(1) ? node->input(1)->ConstantInts() : std::nullopt;
    if (std::ranges::none_of(axes && !axes->empty() ? *axes : Iota(0, x->rank()), may_be_empty)) continue;
    Builder b(*node, context.target);
    const auto reversed = [&](Value* values) { return IsFloat(x->dtype()) ? b.Neg(values) : Complement(values, b); };
    const size_t first_value = graph.NextValueId();
    ReplaceNode(*node, {reversed(b.Op("ReduceMin", {reversed(x), node->input(1)}, node->attrs()))}, first_value);
  }
}

enum class Blocking : uint8_t { kNever, kDirect, kPastTranspose };

// Whether ONNX Runtime could keep `x` in the blocked layout of its convolutions.
Blocking BlockingOf(const Value* x) {
  constexpr int kFarthest = 32;
  Blocking blocking = Blocking::kDirect;
  for (int step = 0; step < kFarthest; ++step) {
    const Node* source = x->producer();
    if (source == nullptr || !x->has_rank() || x->rank() != 4) return Blocking::kNever;
    const std::string& op = source->op();
    if (op == "Conv" || op.ends_with("Pool")) break;
    if (op == "Transpose") {
      blocking = Blocking::kPastTranspose;
    } else if (!IsUnaryElementwise(op) && !IsBroadcasting(op) && op != "BatchNormalization" && op != "Concat" &&
               op != "Resize") {
      return Blocking::kNever;
    }
    x = source->input(source->input(0)->constant() != nullptr && source->input(1) != nullptr ? 1 : 0);
  }
  return blocking;
}

// ONNX Runtime reshapes such images to add them, unless they are declared to be of one size. It forgets that when it
// moves a Transpose.
void KeepSumUnblocked(Node& sum, const GuardContext& context) {
  const Values& terms = sum.inputs();
  bool is_reshaped = false;
  for (const Value* term : terms) {
    const Blocking blocking = BlockingOf(term);
    if (blocking == Blocking::kNever) return;
    is_reshaped |= blocking == Blocking::kPastTranspose || term->type() != terms[0]->type();
  }
  if (terms.size() < 2 || !is_reshaped || !MayLack(sum.output(), 0)) return;
  Builder b(sum, context.target());
  sum.SetInput(1, StopTransposes(terms[1], b));
}

}  // namespace

std::vector<Workaround> EmptyTensorGuards() {
  using enum Workaround::Stage;
  return {
      {.id = "onnxruntime/empty-dft",
       .versions = "1.17 to 1.26",
       .fault = "DFT aborts the process on an empty tensor",
       .remedy = "Pad and Slice",
       .ops = {"DFT"},
       .rule = InPlace(PadEmptyAxes),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/empty-instance-norm",
       .versions = kEveryRelease,
       .fault = "InstanceNormalization aborts the process if the height or width is 0",
       .remedy = "Pad and Slice",
       .ops = {"InstanceNormalization"},
       .rule = InPlace(PadEmptyAxes),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/blocked-sum",
       .versions = "1.17 to 1.26",
       .fault = "Images in the blocked layout are reshaped for a sum that broadcasts or follows a Transpose, which "
                "fails on an empty batch",
       .remedy = "A Reshape before the sum",
       .ops = {"Add", "Sum"},
       .rule = InPlace(KeepSumUnblocked),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/empty-maximum",
       .versions = "1.17",
       .fault = "ReduceMax fails on an empty axis",
       .remedy = "ReduceMin between two negations, if the axis is the batch or its size depends on data",
       .pass = TakeMaximaAsMinima,
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
      {.id = "onnxruntime/reduction-without-axes",
       .versions = "1.17 to 1.26",
       .fault = "An empty tensor is reduced over all its axes if its run-time axes turn out to be none",
       .remedy = "One more axis",
       .ops = {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
               "ReduceProd", "ReduceSum", "ReduceSumSquare"},
       .rule = InPlace(KeepAxesNonEmpty),
       .stage = kAfterLegalizing,
       .guard = kEmptyTensorGuard},
  };
}

}  // namespace tf2onnx::onnxruntime
