#pragma once

#include "import/tflite/model.h"

namespace tf2onnx::tflite {

// Whether two signatures have the same keys, operators and weights. Only the names of their tensors may differ.
bool AreIdentical(const Model& model, const Signature& a, const Signature& b);

}  // namespace tf2onnx::tflite
