#pragma once

#include "import/tflite/model.h"

namespace tf2onnx::tflite {

// Decodes the tensors of one model, and limits how much the sparse ones expand to.
class ConstantReader {
 public:
  // The dense elements of a tensor that has data, or no elements.
  Tensor Read(const TensorInfo& tensor);

 private:
  int64_t expanded_bytes_ = 0;
};

// The float32 numbers that `stored` stands for. `grid` is absent for 16-bit floats.
Tensor Widened(const Tensor& stored, const std::optional<Quantization>& grid);

}  // namespace tf2onnx::tflite
