#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/interface.h"
#include "import/locate.h"
#include "import/outline.h"

namespace tf2onnx {

std::unique_ptr<Graph> ImportTfLite(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics);

// Of the whole signature, whatever --inputs and --outputs choose. The weights are those of all the subgraphs.
Interface TfLiteInterface(const ModelFile& file, const ImportOptions& options);

// Older files have none.
std::vector<EntryPoint> TfLiteSignatures(const ModelFile& file);

// How often each operator occurs, in all the subgraphs.
std::map<std::string, int64_t> TfLiteOperatorCounts(const ModelFile& file);

// The builtin operators that convert, and then the custom ones.
std::vector<std::string_view> SupportedTfLiteOps();

}  // namespace tf2onnx
