#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "import/parsed_inputs/parsed_input.h"
#include "ir/diagnostics.h"
#include "ir/graph.h"

namespace tf2onnx {

class InputFiles;

enum class ModelFormat : uint8_t { kDetect, kSavedModel, kGraphDef, kCheckpoint, kTfLite, kTfJs, kKeras };

// One entry of --inputs.
struct InputSpec {
  std::string name;
  std::optional<Ints> shape{};  // -1 for a dynamic dimension.
};

struct ImportOptions {
  std::string path;
  ModelFormat format = ModelFormat::kDetect;
  std::optional<std::string> tags{};  // Separated by commas.
  std::optional<std::string> signature{};
  std::optional<int> concrete_function{};
  std::vector<InputSpec> inputs{};
  std::vector<std::string> outputs{};
  std::vector<std::string> use_default{};
  std::vector<std::string> ignore_default{};
  bool use_graph_names = false;
  // State that the outputs depend on becomes inputs and outputs. The first of these extends that to all state, and the
  // second starts every run from the saved state instead.
  bool state_as_io = false;
  bool reset_state = false;
  bool parsed_inputs = false;  // Cuts the model where bytes become tensors.
  bool dequantize = false;
  bool prefers_unsigned = false;  // The target wants quantized int8 tensors as uint8.
  // Off only when nothing will be written, so that large weights need not be read.
  bool verify_checksums = true;
  bool tracks_provenance = false;  // See ir/provenance.h.
  int jobs = 0;
};

struct ImportedModel {
  std::unique_ptr<Graph> graph;
  ModelFormat format = ModelFormat::kDetect;
  // If set, throws unless the large weights match their checksums, which are computed in the background meanwhile.
  // It must be called before any result is used.
  std::function<void()> await_checksums{};
  std::vector<ParsedInput> parsed_inputs{};
};

// Reads a model of any format into the TensorFlow dialect, in the form that tf/normalize.h describes.
ImportedModel ImportModel(const ImportOptions& options, const std::shared_ptr<InputFiles>& inputs,
                          Diagnostics& diagnostics);

}  // namespace tf2onnx
