#pragma once

#include <map>
#include <string>

#include "tensor/tensor.h"

namespace tf2onnx::cli {

// The arrays of a file from numpy.savez or savez_compressed. Complex ones become floats with a last axis of 2, as
// at a converted model's boundary.
std::map<std::string, Tensor> ReadNpz(const std::string& path);

// A file for numpy.load. Strings get the dtype `str`, and must be ASCII; bfloat16, which NumPy lacks, becomes float32.
void WriteNpz(const std::string& path, const std::map<std::string, Tensor>& arrays);

}  // namespace tf2onnx::cli
