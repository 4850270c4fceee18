#include "runtimes/tensorrt/workarounds.h"

#include "ir/onnx_ops.h"
#include "legalize/rules.h"
#include "runtimes/shared/empty_mean.h"

namespace tf2onnx::tensorrt {
namespace {

Values PoolAsImage(Node& node, Builder& b) {
  if (node.attrs().IntList("kernel_shape").size() != 1 || node.outputs().size() > 1) return {};
  Attrs attrs = node.attrs();
  for (const char* name : {"kernel_shape", "strides", "dilations"}) {
    if (attrs.Has(name)) attrs.Set(name, Concatenated(attrs.IntList(name), {1}));
  }
  if (attrs.Has("pads")) attrs.Set("pads", Ints{attrs.IntList("pads").at(0), 0, attrs.IntList("pads").at(1), 0});
  return {b.Squeeze(b.Op(node.op(), {b.Unsqueeze(node.input(0), {3})}, attrs), {3})};
}

// `bytes` as `dtype`, with the Cast before the ops that only move them. Concats of one value may nest, hence the
// budget.
Value* CastFirst(Value* bytes, DType dtype, Builder& b, int& budget) {
  const Node* move = bytes->producer();
  if (move == nullptr || --budget < 0) return b.Cast(bytes, dtype);
  const bool only_moves =
      HasTrait(*move, OpTrait::kReshapes) || HasTrait(*move, OpTrait::kRearranges) || move->Is("Pad");
  if (!only_moves) return b.Cast(bytes, dtype);
  Values inputs = move->inputs();
  for (Value*& input : inputs) {
    if (input != nullptr && input->dtype() == DType::kUInt8) input = CastFirst(input, dtype, b, budget);
  }
  return b.MultiOp(move->op(), inputs, move->attrs(), move->outputs().size())[bytes->index()];
}

Values CastBytesFirst(Node& cast, Builder& b) {
  if (cast.input(0)->dtype() != DType::kUInt8) return {};
  int budget = 64;
  Value* result = CastFirst(cast.input(0), cast.output()->dtype(), b, budget);
  // Without such ops, that is the same Cast again.
  return result->ProducerIf("Cast") != nullptr ? Values{} : Values{result};
}

// Before opset 18 the axes are an attribute, which every version reads.
Values AvoidAxesOperand(Node& node, Builder& b) {
  Value* x = node.input(0);
  const std::optional<Ints> axes = node.input(1) != nullptr ? node.input(1)->ConstantInts() : std::nullopt;
  if (b.opset() < 18 || !axes || axes->empty()) return {};
  if (node.Is("ReduceMax") || node.Is("ReduceMin")) {
    for (const int64_t axis : *axes) {
      x = b.MultiOp("TopK", {x, b.Vector({1})}, {{"axis", axis}, {"largest", node.Is("ReduceMax")}}, 2)[0];
    }
    return {node.attrs().Bool("keepdims", true) ? x : b.Squeeze(x, *axes)};
  }
  if (node.Is("ReduceProd") || node.Is("ReduceLogSumExp")) {
    if (x->has_rank() && x->rank() == std::ssize(*axes))
      return {b.Op(node.op(), {x}, {{"keepdims", node.attrs().Int("keepdims", 1)}})};
    Refuse("TensorRT 8 would ignore the axes of this ", node.op(), " at opset ", b.opset(),
           "; convert with --opset 17");
  }
  return {ThroughReduceSum(node, b)};
}

}  // namespace

std::vector<Workaround> Workarounds() {
  return {{.id = "tensorrt/one-dimensional-pool",
           .versions = "10.15",
           .fault = "Pools take only two or three spatial axes",
           .remedy = "A 2-D pool of width 1",
           .ops = {"MaxPool", "AveragePool"},
           .rule = PoolAsImage},
          {.id = "tensorrt/inner-bytes",
           .versions = "8.5 to 10.15",
           .fault = "The parser rejects a uint8 tensor inside the network",
           .remedy = "An input's Cast comes before the ops that move it",
           .ops = {"Cast"},
           .rule = CastBytesFirst,
           .stage = Workaround::Stage::kBeforeLegalizing},
          {.id = "tensorrt/reduction-axes",
           .versions = "8.5",
           .fault = "From opset 18 on, every reduction but ReduceSum ignores its axes",
           .remedy = "ReduceSum or TopK; a product is refused. The default opset is 17",
           .ops = {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
                   "ReduceProd", "ReduceSumSquare"},
           .rule = AvoidAxesOperand},
          {.id = "tensorrt/scatter-reduction",
           .versions = "8.5",
           .fault = "Scatters ignore `reduction`",
           .remedy = "The updates are sorted and combined first",
           .adjust = [](Profile& profile) { profile.combines_scattered_updates = false; }},
          EmptyMeanWorkaround("tensorrt/empty-mean", "10.15")};
}

}  // namespace tf2onnx::tensorrt
