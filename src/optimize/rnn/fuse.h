#pragma once

#include "rewrite/pass.h"

namespace tf2onnx {

// Replaces each Loop that computes recurrent cells by LSTM, GRU or RNN nodes, and merges opposite directions.
void FuseRecurrentLoops(Graph& graph, PassContext& context);

}  // namespace tf2onnx
