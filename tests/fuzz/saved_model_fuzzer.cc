#include "fuzz_support.h"
#include "import/tensorflow.h"

// Signatures, the object graph, restoring and assets.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  const Importer checked = [](const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
    ImportedModel model = ImportTensorFlow(file, options, diagnostics);
    if (model.await_checksums) model.await_checksums();
    return std::move(model.graph);
  };
  Import(checked, ModelFormat::kSavedModel, SplitFiles(input, "saved_model.pb"), "saved_model.pb");
}

}  // namespace tf2onnx::fuzz
