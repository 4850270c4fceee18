#include "fuzz_support.h"
#include "import/tensorflow.h"

// The wire scanner, text protobuf, and the normalizer.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  Import(ImportGraphDef, ModelFormat::kGraphDef, SplitFiles(input, "graph.pb"), "graph.pb");
}

}  // namespace tf2onnx::fuzz
