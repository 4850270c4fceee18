#pragma once

#include "builder/builder.h"

// Each write to an ONNX sequence copies all its entries, so filling one takes quadratic time. One that will only be
// concatenated can stay short instead: neighbours are merged as the bits of a counter carry.

namespace tf2onnx {

// Appends `item` to the `count` items that the sequence `chunks` holds.
Value* WithChunk(Builder& b, Value* chunks, Value* count, Value* item);

}  // namespace tf2onnx
