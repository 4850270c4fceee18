// Steers around faults of ONNX Runtime 1.26, most of them in the optimizer that it runs by default.

#include "legalize/rules.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

// The runtime merges a Pad of zeros into a pool's own padding. MaxPool then ignores the zeros, and both pools refuse
// padding as wide as their window. It leaves negative zeros alone.
Values KeepPadOutOfPool(Node& node, Builder& b) {
  Value* x = node.input(0);
  if (const Node* cast = x->ProducerIf("Cast")) x = cast->input(0);
  Node* pad = x->ProducerIf("Pad");
  if (!pad || !IsFloat(x->dtype()) || pad->attrs().String("mode", "constant") != "constant") return {};
  if (!pad->input(2) || pad->input(2)->ConstantScalar() == 0) pad->SetInput(2, b.ScalarLike(x, -0.0));
  return {};
}

// The runtime turns (1 / x) * y into y / x, even for integers.
Values KeepIntegerReciprocal(Node& node, Builder& b) {
  if (!IsSignedInteger(node.output()->dtype()) || node.input(0)->ConstantScalar() != 1) return {};
  return {b.Neg(b.Div(b.Neg(node.input(0)), node.input(1)))};
}

// The runtime copies only the first string of each slice, so positions are gathered instead.
Values GatherStringsSingly(Node& node, Builder& b) {
  Value* x = node.input(0);
  const int64_t axis = node.attrs().Int("axis", 0);
  if (x->dtype() != DType::kString || axis == -1 || (x->has_rank() && axis == x->rank() - 1)) return {};
  Value* positions = b.Reshape(b.Range(0, b.SizeOf(x)), b.ShapeOf(x));
  return {b.Gather(b.Reshape(x, {-1}), b.Gather(positions, node.input(1), axis), -1)};
}

}  // namespace

void AddRuntimeWorkarounds(PatternSet& rules) {
  rules.Add({"MaxPool", "AveragePool"}, KeepPadOutOfPool);
  rules.Add("Gather", GatherStringsSingly);
  rules.Add("Div", KeepIntegerReciprocal);
}

}  // namespace tf2onnx
