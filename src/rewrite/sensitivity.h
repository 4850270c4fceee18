#pragma once

#include <functional>

#include "ir/graph.h"

// Finds where an error in the last bit of a float becomes a visible one. For example, 9 * (1 / 9.0) may be 0.99999994,
// which is harmless before a dense layer, and is 0 instead of 1 after a Cast to integers.
//
// Each search looks at a bounded number of nodes, so asking about every node of a graph takes linear time.

namespace tf2onnx {

// What a reader does with a small error in its operand.
enum class ErrorEffect : uint8_t {
  kHides,
  kPassesOn,  // The readers of its result decide.
  kExposes,
};

// Whether some reader exposes an error in `x`. The results of branches and loops pass it on, and `effect_of` sees the
// model's outputs as uses by the terminator.
bool IsErrorExposed(const Value* x, const std::function<ErrorEffect(const Use&)>& effect_of);

// Whether each element of the reader's result is an element of this operand or of another, as for Reshape or Max.
bool CopiesElements(const Use& use);
// A convolution, a matrix product or a recurrent layer.
bool IsWeightedSum(const Node& node);

// A Cast to integers, Floor, Ceil, Round or a comparison.
bool Rounds(const Node& node);
// Whether arithmetic alone leads from `x` to a node that rounds.
bool FeedsRounding(const Value* x);

// Whether `x` can be computed to TensorFlow's last bit, as scaled pixels or the sums of a box filter can. Only such
// values land exactly on a rounding boundary more than by chance. After a trained layer or a transcendental function,
// the last bits depend on the kernel.
bool IsReproducible(const Value* x);

// Whether the arithmetic that leads to `x` must keep its order and its roundings.
inline bool LastBitMatters(const Value* x) { return IsFloat(x->dtype()) && IsReproducible(x) && FeedsRounding(x); }

}  // namespace tf2onnx
