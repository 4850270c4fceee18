#pragma once

#include "lower/shared/lists.h"

// Each write to an ONNX sequence copies all its entries, so filling one takes quadratic time. A list that will only be
// concatenated can keep its sequence short instead: neighbours are merged as the bits of a counter carry.

namespace tf2onnx {

Value* NoChunks(Builder& b, DType dtype);
// Appends `item` to the `count` items that `chunks` holds.
Value* WithChunk(Builder& b, Value* chunks, Value* count, Value* item);
// `blank` with the chunks as its elements. `item` describes what was appended.
List ListOfChunks(Builder& b, List blank, Value* chunks, Type item);

}  // namespace tf2onnx
