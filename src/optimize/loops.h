#pragma once

#include "rewrite/pass.h"

namespace tf2onnx {

// Simplifies If and Loop nodes: inlines a branch that is always taken, drops unused results and state that never
// changes, and moves computations that are the same in every step out of loops.
void OptimizeLoops(Graph& graph, PassContext& context);

}  // namespace tf2onnx
