#pragma once

#include "builder/builder.h"

// Scattering, sorting and counting, in memory that is linear in the data. Ids and positions are int64 vectors.

namespace tf2onnx {

enum class Combine : uint8_t { kReplace, kAdd, kMul, kMax, kMin };

// Combines row i of `updates` into row ids[i] of `base`. Ids are in range and may repeat; the last replacement wins.
Value* ScatterRows(Builder& b, Value* base, Value* ids, Value* updates, Combine combine);
// Combines the rows of `data` that have the same id, for each id below `count`, starting from the scalar `initial`.
// Rows with other ids are dropped.
Value* ReduceSegments(Builder& b, Value* data, Value* ids, Value* count, Combine combine, Value* initial);
// The scalar that `combine` leaves any finite number unchanged with.
Value* NeutralElement(Builder& b, Combine combine, DType dtype);
// How often each id below `count` occurs.
Value* CountIds(Builder& b, Value* ids, Value* count);
// One more than the largest id; zero if there is none.
Value* IdLimit(Builder& b, Value* ids);

// The positions that sort a vector. Equal keys keep their order.
Value* SortOrder(Builder& b, Value* keys);
Value* InvertedPermutation(Builder& b, Value* permutation);
// For each of `needles`, its first position in the vector `haystack`, or that vector's length. No NaN is allowed.
Value* PositionsIn(Builder& b, Value* haystack, Value* needles);

// A ragged tensor's rows can be given by their lengths, by the "splits" 0, end of row 0, end of row 1, ..., or by the
// row id of each element.
Value* SplitsFromLengths(Builder& b, Value* lengths);
Value* LengthsFromSplits(Builder& b, Value* splits);
Value* RowIdsFromSplits(Builder& b, Value* splits);
// Each element's position within its row.
Value* PositionsInRows(Builder& b, Value* row_ids, Value* splits);

}  // namespace tf2onnx
