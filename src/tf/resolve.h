#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <vector>

#include "tf/plan.h"

// Follows the names in graphs and functions, to turn them into plans.

namespace tf2onnx::tf {

class NodeIndex {
 public:
  explicit NodeIndex(const std::vector<NodeDef>& nodes);

  const std::vector<NodeDef>& nodes() const { return nodes_; }
  // Null if there is none. Throws if there are several.
  const NodeDef* Find(std::string_view name) const;

 private:
  const std::vector<NodeDef>& nodes_;
  absl::flat_hash_map<std::string_view, const NodeDef*> by_name_;  // Null for a repeated name.
};

// "node" or "node:1", as the outer graph spells a tensor.
struct TensorName {
  std::string_view node;
  int output = 0;
};
TensorName ParseTensorName(std::string_view text);

struct NodeOutput {
  const NodeDef* node = nullptr;
  int output = 0;
};

// A part of the outer graph.
struct Cut {
  std::vector<NodeOutput> arguments{};
  std::vector<NodeOutput> results{};
  std::vector<const NodeDef*> targets{};
  std::vector<const NodeDef*> without_default{};  // PlaceholderWithDefault nodes that are plain placeholders.
};

// Both return scheduled plans.
Plan PlanCut(const GraphDef& graph, const NodeIndex& index, const Cut& cut);
Plan PlanFunction(const GraphDef& graph, const FunctionDef& function);

// The element types of a node's outputs, or nothing if its op is unknown.
std::optional<std::vector<DType>> OutputTypesOf(const GraphDef& graph, const NodeDef& node);

// Old graphs write an unknown shape as a scalar's.
inline bool HasLegacyShapes(const GraphDef& graph) { return graph.producer_version <= 21; }

// Constants, identities, calls and control flow: the ops that make up a plan's structure. In no order.
std::vector<std::string> StructuralOps();

// Whether the op takes the next element from an iterator or a queue.
bool EndsInputPipeline(std::string_view op);

}  // namespace tf2onnx::tf
