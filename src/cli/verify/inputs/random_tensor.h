#pragma once

#include <random>

#include "cli/verify/inputs/bounds.h"

namespace tf2onnx::cli {

// Integers within `ranges`, which repeat along the last axis. Both ends of each occur, the upper one first.
Tensor RandomIndices(DType dtype, const Ints& dims, const std::vector<Bounds>& ranges, std::mt19937& random);

// For an input of which nothing is known. Floats lie in [least_float, least_float + 1).
Tensor RandomData(DType dtype, const Ints& dims, double least_float, std::mt19937& random);

}  // namespace tf2onnx::cli
