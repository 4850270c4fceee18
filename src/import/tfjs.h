#pragma once

#include <memory>

#include "import/import.h"
#include "import/interface.h"
#include "import/locate.h"

namespace tf2onnx {

std::unique_ptr<Graph> ImportTfJs(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);
// It reads no shard.
Interface TfJsInterface(const ModelFile& file, const ImportOptions& options);

}  // namespace tf2onnx
