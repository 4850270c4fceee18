// The Optional ops. lower/shared/optionals.h has the representation.

#include "lower/shared/optionals.h"

#include "lower/registry.h"
#include "lower/shared/complex.h"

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

// Reading what an optional lacks is an error, so any value will do. A loop may be built before it shows what it puts
// in.
Value* AnyValue(Builder& b, DType dtype, const PartialShape& shape) {
  if (dtype == DType::kVariant || dtype == DType::kResource) Refuse("its optional never holds a ", dtype, " value");
  Ints dims;
  for (const Dim& dim : FromPartialShape(shape).value_or(Shape{})) dims.push_back(dim.is_static() ? dim.value() : 1);
  Value* zeros = b.Fill(dims, PartType(dtype), 0);
  return IsComplex(dtype) ? MakeComplex(b, {zeros, zeros}) : zeros;
}

Values GetValue(OpContext& op) {
  const Optional optional = OptionalOf(op.Input(0));
  Values results;
  for (size_t i = 0; i < op.output_count(); ++i) {
    const DType dtype = op.OutputType(i);
    const PartialShape& shape = op.attrs().ShapeList("output_shapes").at(i);
    const auto found = optional.components.find({i, dtype});
    results.push_back(found == optional.components.end()
                          ? AnyValue(op.builder(), dtype, shape)
                          : op.LowerAs("EnsureShape", {found->second}, {{"shape", shape}}, {dtype})[0]);
  }
  return results;
}

Values HasValue(OpContext& op) { return {OptionalOf(op.Input(0)).has_value}; }

}  // namespace

void RegisterOptionalsOps(Registry& registry) {
  registry.Add({"OptionalFromValue", "OptionalNone"}, FromValue)
      .AnyType()
      .Limits("Optionals cannot be added, zeroed or put in a list.");
  registry.Add("OptionalGetValue", GetValue).AnyType();
  registry.Add("OptionalHasValue", HasValue);
}

}  // namespace tf2onnx
