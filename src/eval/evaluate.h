#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tf2onnx {

// Computes the outputs of a canonical ONNX node whose inputs are all constants, and whose output types have been
// inferred. Returns nothing if there is no kernel for the op and its types, or if the op would fail at run time
// (an index out of range, an integer division by zero). Large results are deferred. The caller limits growth.
std::optional<std::vector<Tensor>> Evaluate(const Node& node);

}  // namespace tf2onnx
