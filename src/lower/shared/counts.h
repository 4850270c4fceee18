#pragma once

#include "builder/builder.h"

// Arithmetic on integer scalars that count steps or elements. It adds no node where the answer is provable.

namespace tf2onnx {

// `x` before any casts between int32 and int64. Counts are taken to fit in both.
Value* WithoutIndexCasts(Value* x);
// `x` as an int64 scalar.
Value* AsCount(Builder& b, Value* x);
bool IsSameCount(Value* a, Value* b);
Value* SmallerCount(Builder& b, Value* x, Value* y);
Value* LargerCount(Builder& b, Value* x, Value* y);

// Appends `count` rows of zeros to `rows`, along the first axis.
Value* WithZeroRows(Builder& b, Value* rows, Value* count);
// Appends as many as make `total` rows.
Value* PaddedToRows(Builder& b, Value* rows, Value* total);

}  // namespace tf2onnx
