#include "lower/shared/optionals.h"

namespace tf2onnx {
namespace {

constexpr std::string_view kOptionalOp = "internal.Optional";

}  // namespace

bool IsOptional(const Value* value) { return value->ProducerIf(kOptionalOp) != nullptr; }

Optional OptionalOf(const Value* value) {
  const Node* node = value->ProducerIf(kOptionalOp);
  if (node == nullptr) Refuse("its optional was not made by OptionalFromValue or OptionalNone");
  Optional optional = {node->input(0)};
  size_t input = 1;
  for (const int64_t position : node->attrs().IntList("positions")) {
    Value* component = node->input(input++);
    optional.components[{position, component->dtype()}] = component;
  }
  return optional;
}

Value* MakeOptional(Builder& b, const Optional& optional) {
  Values inputs = {optional.has_value};
  Ints positions;
  for (const auto& [key, component] : optional.components) {
    positions.push_back(key.first);
    inputs.push_back(component);
  }
  return b.Opaque(kOptionalOp, inputs, {{"positions", positions}}, {{DType::kVariant, Shape{}}})->output();
}

}  // namespace tf2onnx
