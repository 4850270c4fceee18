#pragma once

#include "lower/shared/lists.h"

// Whole-list operations, which the gradients of loops use. An unwritten element counts as zeros, and stays unwritten.

namespace tf2onnx {

List Zeroed(Builder& b, const List& list);
// The lists have one size.
List Sum(Builder& b, const List& first, const List& second);
// Writes zeros to the unwritten elements, with these sizes along their first axes.
List WithLeadingDims(Builder& b, const List& list, Value* leading_dims);

}  // namespace tf2onnx
