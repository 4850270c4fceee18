#pragma once

#include <string_view>

#include "ir/type.h"
#include "support/bytes.h"
#include "tensor/tensor.h"

namespace tf2onnx {

PartialShape ParseShapeProto(std::string_view message);
// The result is a view of `message` wherever the encoding allows.
Tensor ParseTensorProto(const Bytes& message);

// The number of elements. Rejects negative dimensions, and counts too large for any file.
int64_t StoredElementCount(const Ints& dims);

}  // namespace tf2onnx
