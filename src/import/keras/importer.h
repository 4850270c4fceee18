#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/import.h"
#include "import/interface.h"
#include "import/locate.h"

namespace tf2onnx {

// An .h5 file, the config.json of a .keras archive, or the model.json of a TF.js layers model.
std::unique_ptr<Graph> ImportKeras(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

// Of the whole model, whatever layers it has.
Interface KerasInterface(const ModelFile& file);

// The configuration reader alone, for fuzzing: `json` is the model.json of a TF.js layers model or a bare
// configuration, and its weights are zeros of one shape. Throws Error for any input that it cannot build.
std::unique_ptr<Graph> ImportKerasConfig(std::string_view json, Diagnostics& diagnostics);

// Sorted class names. Operations on Keras tensors are "keras.ops.Add" (Keras 3) and "tf.math.add" (Keras 2).
std::vector<std::string> SupportedKerasLayers();

}  // namespace tf2onnx
