#pragma once

#include <string_view>

#include "tf/normalize.h"
#include "tf/resolve.h"

// The tensors at which the outer graph is cut.

namespace tf2onnx::tf {

enum class Role : uint8_t { kInput, kOutput };

// Throws a usage error, with the likely names, unless the graph has this tensor.
NodeOutput FindEndpoint(const GraphDef& graph, const NodeIndex& index, std::string_view tensor, Role role);

// What the graph says of a tensor that becomes an input. Shapes that TensorFlow inferred and noted in the graph count
// only if `use_hints`, since they follow from the shapes of the original inputs.
Type DeclaredType(const GraphDef& graph, const NodeIndex& index, NodeOutput tensor, bool use_hints);

}  // namespace tf2onnx::tf
