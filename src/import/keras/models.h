#pragma once

#include <string>
#include <vector>

#include "import/keras/layer.h"

namespace tf2onnx::keras {

struct ModelInput {
  std::string name;
  DType dtype = DType::kFloat32;
  PartialShape shape{};  // Absent for a Sequential model that was never built.
};

// In the order in which a call of the model takes and returns them.
std::vector<ModelInput> InputsOf(const Layer& model);
std::vector<std::string> OutputLayersOf(const Layer& model);
// The layers that a list of inputs or outputs, or the calls of a layer, refer to.
std::vector<std::string> LayersNamedIn(const Config& config);

}  // namespace tf2onnx::keras
