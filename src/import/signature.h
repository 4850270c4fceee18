#pragma once

#include <memory>
#include <string>
#include <vector>

#include "import/import.h"
#include "import/interface.h"
#include "tf/normalize.h"

namespace tf2onnx {

// An input or output that a model declares.
struct Endpoint {
  std::string key;
  std::string tensor;             // In the outer graph.
  std::string graph_name{};       // What --use-graph-names calls it, if not `tensor`.
  PartialShape shape{};           // For an input whose node does not give its own.
  DType dtype = DType::kInvalid;  // Only for showing a model that cannot be imported.
};

// A plain graph declares neither: its placeholders and terminal nodes stand in.
struct ModelSignature {
  std::vector<Endpoint> inputs{};
  std::vector<Endpoint> outputs{};
};

// Chooses the feeds and fetches of `program` from `signature` and the user's flags, and normalizes it.
std::unique_ptr<Graph> NormalizeWithSignature(tf::Program program, const ModelSignature& signature,
                                              const ImportOptions& options, Diagnostics& diagnostics);

// With the same choice, but without normalizing.
Interface InterfaceWithSignature(tf::Program program, const ModelSignature& signature, const ImportOptions& options);

// "node:1", "node" and "^node" all give "node".
std::string_view NodeNameOf(std::string_view tensor);
// Adds ":0" to a node's name.
std::string TensorName(std::string_view name);

}  // namespace tf2onnx
