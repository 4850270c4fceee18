#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/type.h"

namespace tf2onnx {

struct Port {
  std::string name;
  DType dtype = DType::kInvalid;  // If it is not known.
  PartialShape shape{};
  // For an output of a Keras model, which stores no type for those: the layers that its layer reads.
  std::vector<std::string> previous_layers{};
};

// What a model's files declare about it. That can be read even if the model cannot be imported.
struct Interface {
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  uint64_t weight_bytes = 0;
};

}  // namespace tf2onnx
