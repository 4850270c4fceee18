// The Optional ops. lower/shared/optionals.h has the representation.

#include "lower/shared/optionals.h"

#include "lower/registry.h"

namespace tf2onnx {
namespace {

// OptionalNone is the case without inputs.
Values FromValue(OpContext& op) {
  Optional optional = {op.builder().Scalar(DType::kBool, op.inputs().empty() ? 0 : 1)};
  for (Value* component : op.inputs()) {
    optional.components[{std::ssize(optional.components), component->dtype()}] = component;
  }
  return {MakeOptional(op.builder(), optional)};
}

Values GetValue(OpContext& op) {
  const Optional optional = OptionalOf(op.Input(0));
  Values results;
  for (size_t i = 0; i < op.output_count(); ++i) {
    const auto found = optional.components.find({i, op.OutputType(i)});
    if (found == optional.components.end()) Refuse("its optional never holds ", op.OutputType(i), " as component ", i);
    results.push_back(op.LowerAs("EnsureShape", {found->second},
                                 {{"shape", op.attrs().ShapeList("output_shapes").at(i)}}, {op.OutputType(i)})[0]);
  }
  return results;
}

Values HasValue(OpContext& op) { return {OptionalOf(op.Input(0)).has_value}; }

}  // namespace

void RegisterOptionalsOps(Registry& registry) {
  registry.Add({"OptionalFromValue", "OptionalNone"}, FromValue).AnyType().Limits("A list cannot hold optionals.");
  registry.Add("OptionalGetValue", GetValue).AnyType();
  registry.Add("OptionalHasValue", HasValue);
}

}  // namespace tf2onnx
