#pragma once

#include <string_view>

// Classes of canonical ONNX ops.

namespace tf2onnx {

// Each output element depends only on the same element of input 0. Any other inputs are scalars.
bool IsUnaryElementwise(std::string_view op);
// Each output element depends only on the same elements of the inputs, after broadcasting them all.
bool IsBroadcasting(std::string_view op);
// Reduce*, with the axes as input 1.
bool IsReduction(std::string_view op);
// Two runs differ, so it is never folded, merged or moved across a loop.
bool IsRandom(std::string_view op);
// Internal and custom ops, which have no schema to infer with.
bool IsOpaque(std::string_view op);

}  // namespace tf2onnx
