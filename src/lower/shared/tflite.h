#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "lower/registry.h"

// For the ops of the TFLite importer. Their attributes are named in proto/tflite.fbs.

namespace tf2onnx {

// The input at TFLite's `position`, or null if the operator omits it.
Value* OptionalOperand(const OpContext& op, int64_t position);
// The same, refusing an omitted input and one of another rank.
Value* RequiredOperand(const OpContext& op, int64_t position, std::optional<int64_t> rank = std::nullopt);

// Applies a fused activation, named as TFLite does.
Value* Activate(Builder& b, Value* x, std::string_view activation);

// Runtimes fuse an op only with a DequantizeLinear right before it, so these two move the stored integers instead.
Value* TransposeStored(Builder& b, Value* x, const Ints& perm);
Value* MoveStored(Builder& b, Value* x, const std::function<Value*(Value*)>& move);

}  // namespace tf2onnx
