#pragma once

#include <memory>

#include "import/import.h"
#include "import/locate.h"

namespace tf2onnx {

std::unique_ptr<Graph> ImportTfJs(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

}  // namespace tf2onnx
