#pragma once

#include "import/import.h"
#include "import/interface.h"
#include "import/locate.h"

// The importer of TensorFlow's own formats: SavedModel, GraphDef and checkpoint.

namespace tf2onnx {

ImportedModel ImportTensorFlow(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

// It needs no checkpoint, except for a SavedModel without signatures.
Interface TensorFlowInterface(const ModelFile& file, const ImportOptions& options);

}  // namespace tf2onnx
