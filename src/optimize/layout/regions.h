#pragma once

#include "ir/graph.h"
#include "schema/target.h"

namespace tf2onnx {

// Whether the op needs its first input channels first, and gives its result that way.
bool IsImageOp(const Node& node);

// Makes the nodes between Transposes work on permuted tensors wherever that leaves fewer Transposes. Where it leaves
// as many, they move away from image ops, so that biases and padding end up next to their convolution.
void PermuteRegions(Graph& graph, const Target& target);

}  // namespace tf2onnx
