#include "runtimes/shared/run_time_groups.h"

namespace tf2onnx {
namespace {

// A convolution in `x.dim(1) / weights.dim(1)` groups. Each group meets all the filters, and keeps its own share.
Value* ConvolveInAnyGroups(const Node& conv, Builder& b) {
  Value* x = conv.input(0);
  Value* depth = b.DimOf(conv.input(1), 1);
  // An image without channels counts as one of zeros.
  x = b.Pad(x, {b.Vector(Ints(x->rank() + 1, 0)), b.Where(b.Equal(b.DimOf(x, 1), 0), depth, 0),
                b.Vector(Ints(x->rank() - 2, 0))});
  Value* groups = b.Div(b.DimOf(x, 1), depth);
  Values inputs = conv.inputs();
  inputs[0] = b.Reshape(x, {b.Mul(b.DimOf(x, 0), groups), depth, b.ShapeOf(x, 2)});
  Value* y = b.Op("Conv", inputs, conv.attrs());
  Value* filters = b.DimOf(y, 1);
  Value* channels = b.Range(0, filters);
  Value* shares = b.Add(b.Mul(b.Div(b.Mul(channels, groups), filters), filters), channels);
  return b.Gather(b.Reshape(y, {b.DimOf(x, 0), b.Mul(groups, filters), b.ShapeOf(y, 2)}), shares, 1);
}

void GuardGroups(Graph& graph, PassContext& context) {
  for (Node* node : graph.NodesWithRegions()) {
    if (!node->Is("Conv") || node->attrs().Int("group", 1) != 1) continue;
    Value* x = node->input(0);
    Value* weights = node->input(1);
    if (!x->has_rank() || !weights->has_rank() || x->dim(1) == weights->dim(1) || weights->dim(0) == 1) continue;
    Builder b(*node, context.target);
    const size_t first_value = graph.NextValueId();
    const auto plain = [&](Builder& inner) {
      return inner.Opaque("Conv", node->inputs(), node->attrs(), {node->output()->type()})->outputs();
    };
    const auto grouped = [&](Builder& inner) {
      // Before opset 11, the branches must provably agree in shape.
      return inner.Opaque("Identity", {ConvolveInAnyGroups(*node, inner)}, {}, {node->output()->type()})->outputs();
    };
    ReplaceNode(*node, b.If(b.Equal(b.DimOf(x, 1), b.DimOf(weights, 1)), plain, grouped), first_value);
  }
}

}  // namespace

Workaround RunTimeGroupsWorkaround(std::string_view id, std::string_view versions) {
  return {
      .id = id,
      .versions = versions,
      .fault = "A convolution with an unknown number of channels fails, or is wrong, where TensorFlow infers groups",
      .remedy = "If",
      .pass = GuardGroups,
      .stage = Workaround::Stage::kBeforeLegalizing,
      .guard = "guard-groups"};
}

}  // namespace tf2onnx
