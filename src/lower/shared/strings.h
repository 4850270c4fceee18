#pragma once

#include <string>

#include "builder/builder.h"

// Building strings out of others, which ONNX can from opset 20 on.

namespace tf2onnx {

// A scalar constant.
Value* Text(const Builder& b, const std::string& text);
Value* Append(Builder& b, Value* front, Value* back);

// Joins each run of the vector `pieces` that has one of `starts` and `lengths`.
Value* JoinRuns(Builder& b, Value* pieces, Value* starts, Value* lengths, const std::string& separator);
// Joins each row of a ragged list of strings.
Value* JoinRows(Builder& b, Value* pieces, Value* splits, const std::string& separator);

}  // namespace tf2onnx
