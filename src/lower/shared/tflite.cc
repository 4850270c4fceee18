#include "lower/shared/tflite.h"

#include <algorithm>

#include "lower/shared/windows.h"
#include "support/text.h"

namespace tf2onnx {

Value* OptionalOperand(const OpContext& op, int64_t position) {
  const Ints omitted = op.attrs().IntList("omitted", {});
  const int64_t index = position - std::ranges::count_if(omitted, [&](int64_t other) { return other < position; });
  return Contains(omitted, position) || index >= std::ssize(op.inputs()) ? nullptr : op.Input(index);
}

Value* RequiredOperand(const OpContext& op, int64_t position, std::optional<int64_t> rank) {
  Value* x = OptionalOperand(op, position);
  if (x == nullptr) Refuse("input ", position, " is missing");
  return rank ? WithRank(op.builder(), x, *rank) : x;
}

Value* Activate(Builder& b, Value* x, std::string_view activation) {
  if (activation == "NONE") return x;
  if (activation == "RELU") return b.Op("Relu", {x});
  if (activation == "RELU6") return b.Clip(x, 0, 6);
  if (activation == "RELU_N1_TO_1") return b.Clip(x, -1, 1);
  if (activation == "TANH") return b.Op("Tanh", {x});
  Refuse("the activation ", Quoted(activation), " is not supported");
}

Value* TransposeStored(Builder& b, Value* x, const Ints& perm) {
  const Node* dequantize = x->ProducerIf("DequantizeLinear");
  if (dequantize == nullptr) return b.Transpose(x, perm);
  Values inputs = dequantize->inputs();
  inputs[0] = b.Transpose(inputs[0], perm);
  Attrs attrs = dequantize->attrs();
  if (attrs.Has("axis")) attrs.Set("axis", InversePermutation(perm)[NormalizeAxis(attrs.Int("axis"), x->rank())]);
  return b.Op(dequantize->op(), inputs, attrs);
}

Value* MoveStored(Builder& b, Value* x, const std::function<Value*(Value*)>& move) {
  const Node* dequantize = x->ProducerIf("DequantizeLinear");
  if (dequantize == nullptr || dequantize->input(1)->StaticDims() != Ints{}) return move(x);
  Values inputs = dequantize->inputs();
  inputs[0] = move(inputs[0]);
  return b.Op(dequantize->op(), inputs);
}

}  // namespace tf2onnx
