#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "import/keras/call.h"

// The arguments of the layers that arithmetic on Keras tensors leaves: TFOpLambda and SlicingOpLambda in Keras 2, and
// the classes of keras.ops in Keras 3. One function serves both, and finds each argument by its position or its names.

namespace tf2onnx::keras {

// The keywords of the first operand.
inline constexpr std::string_view kFirst =
    "x x1 a input input_ inputs tensor input_tensor features logits t value values params image images";

// A literal gets `dtype`, if that is given.
Expr TensorOf(const Call& call, const Argument& argument, DType dtype = DType::kInvalid);
Expr First(const Call& call);
// Refuses a tensor.
Config Literal(const Call& call, size_t position, std::string_view keywords);
inline Config Keyword(const Call& call, std::string_view keywords) {
  return Literal(call, Call::kKeywordOnly, keywords);
}
// The type that a "dtype" argument names.
DType TypeArgument(const Call& call, size_t position, DType fallback);
// All of them, unless the call names some.
Ints Axes(const Call& call, const Expr& x, size_t position = 1);
// A list of sizes, any of which may be a tensor.
Terms ShapeArgument(const Call& call, size_t position, std::string_view keywords);
// The elements of a vector that was built of scalars.
Terms ElementsOf(const Expr& vector);

// Gives operands one type. Python's numbers take that of the tensors, unless Keras 3 meets a float among integers.
Exprs Promoted(const Call& call, const std::vector<Argument>& arguments);
// The first two operands, and a first one that is a list.
Exprs Pair(const Call& call);
Exprs List(const Call& call);
Expr Floating(const Expr& x);
// The first operand. Keras 3 flattens it if the axis is None.
Expr FirstAlong(const Call& call, const Config& axis);

// `names` has the classes of keras.ops, which start with a capital, and the functions of TensorFlow.
void AddOperation(LayerRegistry& registry, std::string_view names, const LayerRegistry::Builder& builder);
using OperationTable = std::initializer_list<std::pair<std::string_view, std::string_view>>;

}  // namespace tf2onnx::keras
