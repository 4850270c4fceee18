#include "fuzz_support.h"
#include "import/tensorflow.h"

// Signatures, the object graph, restoring and assets.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  Import(ImportSavedModel, ModelFormat::kSavedModel, SplitFiles(input, "saved_model.pb"), "saved_model.pb");
}

}  // namespace tf2onnx::fuzz
