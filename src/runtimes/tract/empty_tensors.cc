// Guards for empty tensors. They depend only on shapes, so tract removes them when it compiles a model for others.

#include <algorithm>
#include <cmath>
#include <span>

#include "runtimes/shared/guard_context.h"
#include "runtimes/tract/workarounds.h"

namespace tf2onnx::tract {
namespace {

// Empty if the axes are known only at run time.
Ints ReducedAxes(const Node& node) {
  const int64_t rank = node.input(0)->rank();
  if (node.Is("GlobalAveragePool")) return Iota(2, rank);
  const std::optional<Ints> axes = node.input(1) ? node.input(1)->ConstantInts() : Ints{};
  if (!axes || (axes->empty() && node.attrs().Bool("noop_with_empty_axes", false))) return {};
  return axes->empty() ? Iota(0, rank) : NormalizeAxes(*axes, rank);
}

Ints MaybeEmpty(const Value* x, Ints axes) {
  std::erase_if(axes, [&](int64_t axis) { return !MayBeZero(x->dim(axis)); });
  return axes;
}

// Gives each of `axes` one element, of value `fill`, if it has none.
Value* AtLeastOneElement(Value* x, const Ints& axes, double fill, Builder& b) {
  Values amounts(2 * x->rank(), b.Int(0));
  for (const int64_t axis : axes) amounts[x->rank() + axis] = b.Max(b.Sub(1, b.DimOf(x, axis)), 0);
  return b.Pad(x, amounts, b.ScalarLike(x, fill));
}

Values GuardReduction(Node& node, Builder& before) {
  Value* x = node.input(0);
  if (!IsFloat(x->dtype())) return {};
  const Ints axes = x->has_rank() ? MaybeEmpty(x, ReducedAxes(node)) : Ints{};
  if (node.Is("ReduceMax") || node.Is("ReduceMin")) {
    if (x->has_rank() && axes.empty()) return {};
    Value* extreme = node.output();
    GuardContext(before.target()).Repair(extreme, extreme->type().shape, [&](Builder& b) {
      return b.Where(b.Equal(b.SizeOf(x), 0), node.Is("ReduceMax") ? -HUGE_VAL : HUGE_VAL, extreme);
    });
  } else if (!axes.empty()) {
    const bool is_mean = node.Is("ReduceMean") || node.Is("GlobalAveragePool");
    node.SetInput(0, AtLeastOneElement(x, axes, is_mean ? NAN : 0, before));
  }
  return {};
}

Values PadEmptyBatch(Node& layer, Builder& before) {
  constexpr int64_t kBatchAxis = 1;
  if (!MayLack(layer.input(0), kBatchAxis)) return {};
  Value* batch = before.DimOf(layer.input(0), kBatchAxis);
  for (const size_t index : {size_t{0}, kInitialHidden, kInitialCell}) {
    if (layer.input(index)) layer.SetInput(index, AtLeastOneElement(layer.input(index), {kBatchAxis}, 0, before));
  }
  for (Value* output : layer.outputs()) {
    const int64_t axis = output->rank() - 2;
    Shape padded = output->shape();
    padded[axis] = Dim::Unknown();
    GuardContext(before.target()).Repair(output, padded, [&](Builder& b) { return b.Slice(output, axis, 0, batch); });
  }
  return {};
}

// A Scan of no steps takes one, through zeros. The legalizer has already made it return its initial state then.
Values PadEmptyScan(Node& scan, Builder& before) {
  const size_t state_count = scan.inputs().size() - 1;
  Value* steps = scan.inputs().back();
  if (scan.outputs().size() == state_count || !MayLack(steps, 0)) return {};
  const Graph& body = scan.region(0);
  for (const Use& use : body.inputs().back()->uses()) {
    Value* sequence = use.user->input(0);
    if (!use.user->Is("Gather") || use.index != 1 || sequence->graph() == &body || !sequence->has_rank()) continue;
    const int64_t axis = NormalizeAxis(use.user->attrs().Int("axis", 0), sequence->rank());
    use.user->SetInput(0, AtLeastOneElement(sequence, MaybeEmpty(sequence, {axis}), 0, before));
  }
  Value* count = before.DimOf(steps, 0);
  scan.SetInput(state_count, before.Range(0, before.Max(count, 1)));
  for (Value* output : std::span(scan.outputs()).subspan(state_count)) {
    std::optional<Shape> padded = output->type().shape;
    if (padded) padded->front() = Dim::Unknown();
    GuardContext(before.target()).Repair(output, padded, [&](Builder& b) {
      return b.Gather(output, b.Range(0, count));
    });
  }
  return {};
}

}  // namespace

std::vector<Workaround> EmptyTensorWorkarounds() {
  return {{.id = "tract/empty-reduction",
           .versions = kVersions,
           .fault = "A sum or a mean over an empty axis crashes, and a minimum or maximum is finite",
           .remedy = "A Pad by one if it is empty, or Where",
           .ops = {"GlobalAveragePool", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum",
                   "ReduceSumSquare"},
           .rule = GuardReduction,
           .stage = Workaround::Stage::kAfterLegalizing,
           .guard = "guard-empty-tensors"},
          {.id = "tract/empty-batch",
           .versions = kVersions,
           .fault = "LSTM and RNN fail on an empty batch",
           .remedy = "A Pad by one if it is empty, and a Slice after",
           .ops = {"LSTM", "RNN"},
           .rule = PadEmptyBatch,
           .stage = Workaround::Stage::kAfterLegalizing,
           .guard = "guard-empty-tensors"},
          {.id = "tract/empty-scan",
           .versions = kVersions,
           .fault = "A Scan over a sequence of length 0 hangs if it has a scan output",
           .remedy = "A Pad by one if it is empty, and a Gather after",
           .ops = {"Scan"},
           .rule = PadEmptyScan,
           .stage = Workaround::Stage::kAfterLegalizing,
           .guard = "guard-empty-tensors"}};
}

}  // namespace tf2onnx::tract
