#pragma once

#include "ir/graph.h"

namespace tf2onnx::tf {

// Removes the nodes that the outputs do not need, along with such results of If and Case, and such state of While.
void Prune(Graph& graph);

}  // namespace tf2onnx::tf
