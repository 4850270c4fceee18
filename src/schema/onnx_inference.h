#pragma once

#include <vector>

#include "ir/graph.h"
#include "schema/signature.h"

namespace tf2onnx {

// Refuses a node that lacks an input which is not optional.
void RequireInputs(const Node& node, const Signature& signature);

// One type for each output of a canonical ONNX node without regions, by libonnx's own inference. Symbolic dimensions
// that pass through are kept; other unknown ones are fresh. Refuses inputs that the op cannot take by shape, but not
// by type, which is the legalizer's concern.
std::vector<Type> InferWithLibOnnx(const Node& node);

}  // namespace tf2onnx
