#include "import/import.h"

#include "import/keras/importer.h"
#include "import/locate.h"
#include "import/parsed_inputs/importer.h"
#include "import/tensorflow.h"
#include "import/tfjs.h"
#include "import/tflite/importer.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

ImportedModel ImportFile(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  switch (file.format) {
    case ModelFormat::kSavedModel:
    case ModelFormat::kGraphDef:
    case ModelFormat::kCheckpoint:
      return ImportTensorFlow(file, options, diagnostics);
    case ModelFormat::kTfJs:
      return {ImportTfJs(file, options, diagnostics), file.format};
    case ModelFormat::kTfLite:
      return {ImportTfLite(file, options, diagnostics), file.format};
    case ModelFormat::kKeras:
      return {ImportKeras(file, options, diagnostics), file.format};
    case ModelFormat::kDetect:
      break;
  }
  Bug("the model's format was not detected");
}

}  // namespace

ImportedModel ImportModel(const ImportOptions& options, const std::shared_ptr<InputFiles>& inputs,
                          Diagnostics& diagnostics) {
  if (options.state_as_io && options.reset_state) UsageError("--state-as-io and --reset-state contradict each other");
  const ModelFile file = LocateModel(options.path, options.format, inputs, diagnostics, options.jobs);
  const auto import = [&](const ImportOptions& chosen) { return ImportFile(file, chosen, diagnostics); };
  // No Keras layer is a parser.
  if (!options.parsed_inputs || file.format == ModelFormat::kKeras) return import(options);
  return parsed_inputs::ImportAndCut(import, options, diagnostics);
}

}  // namespace tf2onnx
