#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "import/folder.h"
#include "tensor/tensor.h"

namespace tf2onnx {

// The weights that a TF.js "weightsManifest" lists, by name. They are lazy, and quantized ones are decoded.
std::map<std::string, Tensor> ReadTfJsWeights(const nlohmann::json& manifest, const Folder& folder);
// The size of those, by the manifest alone.
uint64_t TfJsWeightBytes(const nlohmann::json& manifest);

}  // namespace tf2onnx
