#pragma once

#include "rewrite/pass.h"

namespace tf2onnx {

// Removes as many Transposes as it can, above all those that lowering puts around each channels-first op.
void OptimizeLayout(Graph& graph, PassContext& context);

}  // namespace tf2onnx
