#include "fuzz_support.h"
#include "import/tflite/importer.h"

// The TFLite reader and, for what it accepts, the handlers of its ops.

namespace tf2onnx::fuzz {

void FuzzOne(std::string_view input) {
  const ArchiveFiles files = SplitFiles(input, "model.tflite");
  Import(ImportTfLite, ModelFormat::kTfLite, files, "model.tflite");
  Convert(ModelFormat::kTfLite, files, "model.tflite");
}

}  // namespace tf2onnx::fuzz
