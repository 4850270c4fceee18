#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tf/trace.h"

namespace tf2onnx::stablehlo {

// What the graph around a module does for it.
struct Host {
  tf::Trace& trace;
  // Runs a TensorFlow function of the graph's library.
  std::function<Values(const std::string& function, const Values& arguments)> call;
};

// Records the body of an XlaCallModule node, as TensorFlow ops where those mean the same, and else as "stablehlo." ops.
Values InlineModule(const Host& host, const Attrs& attrs, const Values& inputs, const std::vector<DType>& output_types);

// About how much of the module of such a node is weights.
uint64_t BytesOfLargeConstants(const Attrs& attrs);

}  // namespace tf2onnx::stablehlo
