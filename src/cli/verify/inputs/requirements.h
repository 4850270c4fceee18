#pragma once

#include <vector>

#include "ir/graph.h"

// What ONNX ops require of the sizes of their operands. Sizes that are not known pass.

namespace tf2onnx::cli {

// A number, and what it should be. Changing either may settle it.
struct Disagreement {
  int64_t actual;
  int64_t wanted;
};

// May throw for operands of the wrong rank.
std::vector<Disagreement> UnmetRequirements(const Node& node);

}  // namespace tf2onnx::cli
