#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/diagnostics.h"
#include "lower/grappler.h"
#include "lower/registry.h"
#include "schema/target.h"

namespace tf2onnx {

inline constexpr std::string_view kDefaultCustomDomain = "ai.onnx.converters.tensorflow";

struct LowerOptions {
  // TensorFlow ops to keep as they are, each with its ONNX domain.
  std::map<std::string, std::string> custom_ops{};
  // Nodes that fail are kept as custom ops too, and still reported.
  bool keep_failed_nodes = false;
  // Complex inputs and outputs become floats with a last axis of 2, instead of being refused.
  bool complex_as_pairs = false;
  // Whether the model is one that TensorFlow runs, and so rewrites with Grappler first.
  bool repeats_grappler = true;
};

// Builds a fresh ONNX graph from a TensorFlow one, which it leaves unchanged.
class Lowerer {
 public:
  Lowerer(const Registry& registry, const Target& target, Diagnostics& diagnostics, LowerOptions options = {})
      : registry_(registry), target_(target), diagnostics_(diagnostics), options_(std::move(options)) {}

  // If nodes fail, they are reported to the diagnostics, and the result holds what did convert, so that later
  // stages can report their failures in the same run.
  std::unique_ptr<Graph> LowerModel(const Graph& model);
  // Whether that result computes all of the model's outputs.
  bool is_complete() const { return pending_.empty(); }

 private:
  friend class OpContext;

  // An output is null if it depends on a failed node.
  Values LowerGraph(const Graph& graph, Builder& b, const Values& arguments);
  Values LowerRegion(const Graph& region, Builder& b, const Values& arguments);
  void LowerNode(const Node& node, Builder& b);
  Values RunHandler(OpContext& op) const;
  void RememberTensors(const Node& node, const Graph& graph) const;
  void CheckSupported(const Node& node);
  Value* Lowered(const Value* value, Builder& b);

  const Registry& registry_;
  const Target& target_;
  Diagnostics& diagnostics_;
  LowerOptions options_;
  Values lowered_;  // By the id of the TensorFlow value; null after a failure.
  Origins origins_;
  bool tracks_provenance_ = false;  // In the region that is being lowered.
  // A failure counts only once it reaches an output: an untaken branch may be all that reads the node.
  std::vector<NodeFailure> pending_;
};

}  // namespace tf2onnx
