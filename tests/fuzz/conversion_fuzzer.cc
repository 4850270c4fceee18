#include "fuzz_support.h"

// The whole conversion of a GraphDef. graph_mutator.cc keeps most inputs well formed, so that they reach the handlers.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) { Convert(ModelFormat::kGraphDef, SplitFiles(input, "graph.pb"), "graph.pb"); }

}  // namespace tf2onnx::fuzz
