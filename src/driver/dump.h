#pragma once

#include <optional>
#include <string>

#include "ir/diagnostics.h"
#include "ir/graph.h"

namespace tf2onnx {

struct DumpOptions {
  bool as_dot = false;
  // The name of a source node, or its end after a slash. Only the nodes near it are shown.
  std::optional<std::string> around{};
};

// The IR as text or for Graphviz, with the failed nodes marked.
std::string DumpGraph(const Graph& graph, const Diagnostics& diagnostics, const DumpOptions& options = {});

// A usage error, with the nearest names, unless some node of `graph` is called `name`.
void CheckNodeExists(const Graph& graph, const std::string& name);

}  // namespace tf2onnx
