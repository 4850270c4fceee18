#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tf/normalize.h"
#include "tf/trace.h"

// Ops on variables, tables, tensor arrays and datasets, which are recorded as reads and writes of resources.

namespace tf2onnx::tf {

// Finds the variable or table that a node stands for, across the restore, init and main runs.
class GlobalResources {
 public:
  explicit GlobalResources(const GraphDef& graph) : graph_(graph) {}

  // Null the first time, for the caller to set. A node in a function shares the outer node's of the same shared_name.
  Resource*& SlotOf(const NodeDef& node);

 private:
  const GraphDef& graph_;
  absl::flat_hash_map<const NodeDef*, Resource*> by_node_;
  absl::flat_hash_map<std::string, const NodeDef*> by_shared_name_;
  bool has_shared_names_ = false;
};

struct Datasets;

// Inlines a function of the model, as called by one node.
using FunctionCaller = std::function<Values(const std::string& function, const Values& arguments)>;

struct StatefulOp {
  const Program& program;
  Trace& trace;
  GlobalResources& globals;
  const NodeDef& node;
  Attrs attrs;  // With defaults.
  const Values& inputs;
  const std::vector<DType>& output_types;
  Datasets& datasets;
  FunctionCaller call;

  // Dereferenced. Refuses a missing input.
  Value* Input(size_t index) const;
  // The resource that input 0 is the handle of. Refuses anything else.
  Resource& Target(Resource::Kind kind) const;
};

// Returns one value for each output.
using StatefulHandler = std::function<Values(const StatefulOp&)>;
using StatefulHandlers = absl::flat_hash_map<std::string, StatefulHandler>;

const StatefulHandlers& AllStatefulHandlers();
// Null for other ops.
const StatefulHandler* FindStatefulHandler(std::string_view op);

void AddVariableOps(StatefulHandlers& handlers);
void AddTableOps(StatefulHandlers& handlers);
void AddTensorArrayOps(StatefulHandlers& handlers);
void AddDatasetOps(StatefulHandlers& handlers);

// Whether an op without a handler may change the TensorFlow 1 variables that it is given.
bool WritesThroughReference(std::string_view op);
// What a variable's node declares.
PartialShape DeclaredShape(const Resource& variable);
bool IsTableInitializer(std::string_view op);

}  // namespace tf2onnx::tf
