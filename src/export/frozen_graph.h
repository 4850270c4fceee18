#pragma once

#include <functional>
#include <string>

#include "ir/graph.h"

namespace tf2onnx {

// Writes a graph in the form of tf/normalize.h as a binary GraphDef that TensorFlow runs without any initializer.
// Refuses what has no TensorFlow form. The file appears only if `before_publishing` returns.
void WriteFrozenGraph(const Graph& tf_graph, const std::string& path,
                      const std::function<void()>& before_publishing = {});

}  // namespace tf2onnx
