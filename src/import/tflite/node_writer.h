#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tf/graph_def.h"

namespace tf2onnx::tflite {

// A node's output, spelled as the graph or function needs it.
struct Ref {
  std::string text{};
  DType dtype = DType::kInvalid;
  int position = 0;  // Among all the node's outputs.
};
using Refs = std::vector<Ref>;

enum class Scope : uint8_t { kGraph, kFunction };

// Collects the nodes of one TensorFlow graph or function, and gives them unique names.
class NodeWriter {
 public:
  explicit NodeWriter(Scope scope) : scope_(scope) {}

  Scope scope() const { return scope_; }
  // What the names of the next nodes start with.
  const std::string& stem() const { return stem_; }
  void SetStem(std::string_view stem);
  std::string UniqueName();

  // Gives a TensorFlow op the attributes that its output types follow from.
  Refs EmitNode(const std::string& op, const Refs& inputs, Attrs attrs, const std::vector<DType>& types);
  Ref Emit(const std::string& op, const Refs& inputs, Attrs attrs, DType dtype);
  Ref Constant(const Tensor& value);
  Ref Reshaped(const Ref& x, const Ints& dims);
  // A copy of `x` that waits for every node so far that touches a resource.
  Ref AfterEffects(const Ref& x);
  // Adds a node that runs once, before the graph, and returns its name.
  std::string EmitInitializer(const std::string& op, const Refs& inputs = {}, Attrs attrs = {});

  // The last node that touches a resource, which waits for the others. Empty if there is none.
  const std::string& last_effect() const { return last_effect_; }
  std::vector<tf::NodeDef> TakeNodes() { return std::move(nodes_); }

 private:
  Scope scope_;
  std::vector<tf::NodeDef> nodes_;
  std::string stem_ = "result";
  absl::flat_hash_map<std::string, int> name_counts_;
  std::string last_effect_;
};

// What the names of the nodes for the tensor of this name and index start with.
std::string StemOfNodes(std::string_view tensor, int64_t index);

}  // namespace tf2onnx::tflite
