#pragma once

#include "ir/graph.h"

namespace tf2onnx {

// Sets the types of a canonical ONNX node's outputs, and their elements where they are small integer tensors. Facts
// that the outputs already have are kept. Nodes with regions, internal ops and custom ops are left as they are.
// Refuses shapes that the op cannot take.
void InferNode(Node& node);

}  // namespace tf2onnx
