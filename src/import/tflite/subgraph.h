#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "import/import.h"
#include "import/tflite/constants.h"
#include "import/tflite/model.h"
#include "ir/provenance.h"
#include "tf/graph_def.h"

// Translates TFLite subgraphs into TensorFlow's graphs and functions.

namespace tf2onnx::tflite {

// What the subgraphs of one model share.
struct Context {
  Context(Model model, const ImportOptions& options);

  Model model;
  bool dequantize;
  bool prefers_unsigned;
  bool state_as_io;
  bool tracks_provenance;
  ConstantReader constants;
  // A tensor that each resource variable is read into or written from, which tells its type.
  std::map<std::string, const TensorInfo*> variables;
  // With provenance, what the operators compute: by function, node and output of the translation.
  std::map<std::tuple<std::string, std::string, int>, SourceTensor> results;
};

struct MainGraph {
  std::vector<tf::NodeDef> nodes;
  std::vector<std::string> init_ops;
  // The nodes for the tensors that were asked for.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool resets_state = false;  // Whether an op's state, which TFLite carries between runs, starts from zero.
};

// `inputs` and `outputs` may be any of the subgraph's tensors.
MainGraph TranslateMain(Context& context, const Subgraph& subgraph, const Ints& inputs, const Ints& outputs);

// Nothing unless `name` is one that translated nodes call.
std::optional<tf::FunctionDef> TranslateFunction(Context& context, std::string_view name);

}  // namespace tf2onnx::tflite
