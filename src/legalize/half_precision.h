#pragma once

#include "rewrite/pass.h"

namespace tf2onnx {

// For --fp16: stores weights and computes in float16 where its range suffices. The model's inputs and outputs stay
// float32. Runs after the optimizer and before legalization.
Pass HalfPrecisionPass();

}  // namespace tf2onnx
