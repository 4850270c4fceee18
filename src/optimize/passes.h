#pragma once

#include <vector>

#include "rewrite/pass.h"

namespace tf2onnx {

// What runs between lowering and legalization, in order.
std::vector<Pass> OptimizationPasses();

}  // namespace tf2onnx
