#include "fuzz_support.h"
#include "import/tfjs.h"

// model.json, followed by its shards.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  Import(ImportTfJs, ModelFormat::kTfJs, SplitFiles(input, "model.json"), "model.json");
}

}  // namespace tf2onnx::fuzz
