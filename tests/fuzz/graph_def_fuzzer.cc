#include "fuzz_support.h"
#include "import/tensorflow.h"

// The wire scanner, text protobuf, and the normalizer.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  const Importer importer = [](const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
    return ImportTensorFlow(file, options, diagnostics).graph;
  };
  Import(importer, ModelFormat::kGraphDef, SplitFiles(input, "graph.pb"), "graph.pb");
}

}  // namespace tf2onnx::fuzz
