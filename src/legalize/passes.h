#pragma once

#include <vector>

#include "rewrite/pass.h"

namespace tf2onnx {

// Fits a canonical graph to the target, then cleans up without making it illegal again. Nodes that cannot be made
// legal are reported to the diagnostics, with the lowest opset that would work.
std::vector<Pass> LegalizationPasses();

}  // namespace tf2onnx
