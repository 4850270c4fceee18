#pragma once

#include "builder/builder.h"

namespace tf2onnx {

// Swaps the last two axes, also of a tensor of unknown rank.
Value* TransposeMatrices(Builder& b, Value* x);

// Merges all but the last `kept` axes into one, which gives a tensor of unknown rank a known one.
Value* FlattenBatch(Builder& b, Value* x, int64_t kept);
// Gives the first axis of `x` the dimensions that FlattenBatch(original, kept) merged.
Value* RestoreBatch(Builder& b, Value* x, Value* original, int64_t kept);

}  // namespace tf2onnx
