#pragma once

#include "support/ints.h"

namespace tf2onnx {

// Writes the transpose of a row-major array of `width`-byte elements. Neither pointer needs to be aligned.
void TransposeBytes(const char* source, char* target, int width, const Ints& dims, const Ints& perm);

// Whether transposing moves only axes of size 1, which leaves the elements in order.
bool KeepsElementOrder(const Ints& dims, const Ints& perm);

}  // namespace tf2onnx
