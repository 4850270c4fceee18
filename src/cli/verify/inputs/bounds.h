#pragma once

#include <optional>

#include "ir/graph.h"

namespace tf2onnx::cli {

// The least and the greatest element of an integer tensor. Doubles cannot overflow.
struct Bounds {
  double low = 0;
  double high = 0;
  // They hold if the model's inputs are 0 or 1, as masks are. Otherwise they hold for any inputs.
  bool assumes_masks = false;
};

// Follows the arithmetic that makes positions. For a mask of 32 tokens, `CumSum(mask) * mask + 1` lies in [1, 33].
// A scalar that Where puts in place of some elements is left out, as it marks those that are invalid.
std::optional<Bounds> BoundsOf(const Value& value);

}  // namespace tf2onnx::cli
