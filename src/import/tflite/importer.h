#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/locate.h"

namespace tf2onnx {

std::unique_ptr<Graph> ImportTfLite(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

// The keys that --signature_def takes. Older files have none.
std::vector<std::string> TfLiteSignatures(const ModelFile& file);

}  // namespace tf2onnx
