#pragma once

#include <memory>

#include "import/import.h"
#include "import/locate.h"

// The importers of TensorFlow's own formats.

namespace tf2onnx {

std::unique_ptr<Graph> ImportGraphDef(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);
std::unique_ptr<Graph> ImportSavedModel(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);
std::unique_ptr<Graph> ImportCheckpoint(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

}  // namespace tf2onnx
