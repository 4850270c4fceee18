#include "import/graph_interface.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "tf/endpoints.h"
#include "tf/stablehlo/call_module.h"

namespace tf2onnx {
namespace {

using tf::FunctionDef;
using tf::NodeDef;

// The names of functions are plain strings among the attributes.
std::vector<std::string> StringsOf(const Attr& attr) {
  if (const auto* text = attr.GetIf<std::string>()) return {*text};
  if (const auto* list = attr.GetIf<std::vector<std::string>>()) return *list;
  return {};
}

uint64_t WeightBytesOf(const NodeDef& node) {
  try {
    if (node.op == "Const") return node.attrs.TensorValue("value").byte_size();
    if (node.op == "XlaCallModule") return stablehlo::BytesOfLargeConstants(node.attrs);
    if (node.op != "VarHandleOp" && node.op != "VariableV2" && node.op != "Variable") return 0;
    const PartialShape& shape = node.attrs.ShapeValue("shape");
    if (!shape || std::ranges::count(*shape, -1) > 0) return 0;
    return CheckedProduct(Concatenated(*shape, {WidthOf(node.attrs.DataType("dtype"))}));
  } catch (const Error&) {
    return 0;  // Importing reports the node.
  }
}

// Of these nodes and of all that they call. A function counts once.
uint64_t WeightBytesWithFunctions(const tf::GraphDef& graph, std::vector<const NodeDef*> pending) {
  uint64_t bytes = 0;
  absl::flat_hash_set<const FunctionDef*> visited;
  const auto visit = [&](const std::string& name) {
    const FunctionDef* function = graph.find_function(name);
    if (function == nullptr || !visited.insert(function).second) return;
    for (const NodeDef& node : function->nodes) pending.push_back(&node);
  };
  while (!pending.empty()) {
    const NodeDef& node = *pending.back();
    pending.pop_back();
    bytes += WeightBytesOf(node);
    visit(node.op);
    for (const auto& [key, attr] : node.attrs) std::ranges::for_each(StringsOf(attr), visit);
  }
  return bytes;
}

// The outer nodes between the feeds and the fetches, in the order of the file.
std::vector<const NodeDef*> NeededNodes(const tf::Program& program, const tf::NodeIndex& index) {
  absl::flat_hash_set<std::string_view> visited;
  for (const tf::Feed& feed : program.feeds) visited.insert(NodeNameOf(feed.tensor));
  std::vector<std::string_view> pending;
  for (const tf::Fetch& fetch : program.fetches) pending.emplace_back(fetch.tensor);
  std::vector<const NodeDef*> nodes;
  while (!pending.empty()) {
    const NodeDef* node = index.Find(NodeNameOf(pending.back()));
    pending.pop_back();
    if (node == nullptr || !visited.insert(node->name).second) continue;
    nodes.push_back(node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  std::ranges::sort(nodes);
  return nodes;
}

// What the graph says of a tensor, and else what the signature does.
Port PortOf(const tf::Program& program, const tf::NodeIndex& index, const tf::Fetch& tensor,
            const std::vector<Endpoint>& declared) {
  Port port = {tensor.name};
  try {
    const tf::NodeOutput output = tf::FindEndpoint(program, index, tensor.tensor, tf::Role::kOutput);
    const Type type = tf::DeclaredType(program.graph, index, output, /*use_hints=*/true);
    port.dtype = type.dtype;
    if (type.shape) port.shape.emplace();
    for (const Dim& dim : type.shape.value_or(Shape{})) port.shape->push_back(dim.is_static() ? dim.value() : -1);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is inside a function, or comes from an unknown op.
  }
  for (const Endpoint& endpoint : declared) {
    if (TensorName(endpoint.tensor) != tensor.tensor) continue;
    if (port.dtype == DType::kInvalid) port.dtype = endpoint.dtype;
    // A signature without a shape reads as a scalar.
    if (!port.shape && endpoint.shape != Ints{}) port.shape = endpoint.shape;
  }
  return port;
}

// TensorFlow 2 writes each signature as its own placeholders and one call of its own function. So two are identical if
// their calls are, argument by argument, and the called functions are, node by node.
class CallComparer {
 public:
  // From the names of one side's placeholders or arguments to the other's.
  using Renames = std::map<std::string_view, std::string_view>;

  explicit CallComparer(const tf::GraphDef& graph) : graph_(graph) {}

  bool AreSame(const NodeDef& a, const NodeDef& b, const Renames& placeholders) {
    if (!NodesMatch(a, b, placeholders)) return false;
    while (!pending_.empty()) {
      const auto [f, g] = pending_.back();
      pending_.pop_back();
      if (!FunctionsMatch(*f, *g)) return false;
    }
    return true;
  }

 private:
  using FunctionPair = std::pair<const FunctionDef*, const FunctionDef*>;

  static bool TensorsMatch(std::string_view a, std::string_view b, const Renames& renames) {
    const auto renamed = renames.find(NodeNameOf(a));
    if (renamed != renames.end()) return renamed->second == NodeNameOf(b);
    return a == b;
  }

  // Two functions are taken to match until their turn comes.
  bool StringsMatch(const std::string& a, const std::string& b) {
    if (a == b) return true;
    const FunctionPair functions = {graph_.find_function(a), graph_.find_function(b)};
    if (functions.first == nullptr || functions.second == nullptr) return false;
    if (seen_.insert(functions).second) pending_.push_back(functions);
    return true;
  }

  bool AttrsMatch(const Attrs::Entry& a, const Attrs::Entry& b) {
    if (a.first != b.first) return false;
    if (a.second == b.second || a.first == "_gradient_op_type") return true;
    const std::vector<std::string> strings = StringsOf(a.second);
    return !strings.empty() &&
           std::ranges::equal(strings, StringsOf(b.second), std::bind_front(&CallComparer::StringsMatch, this));
  }

  bool NodesMatch(const NodeDef& a, const NodeDef& b, const Renames& renames) {
    const auto inputs_match = [&](const std::string& x, const std::string& y) { return TensorsMatch(x, y, renames); };
    return a.defect.empty() && b.defect.empty() && StringsMatch(a.op, b.op) &&
           std::ranges::equal(a.inputs, b.inputs, inputs_match) &&
           std::ranges::equal(a.attrs, b.attrs, std::bind_front(&CallComparer::AttrsMatch, this));
  }

  bool FunctionsMatch(const FunctionDef& f, const FunctionDef& g) {
    if (f.arguments.size() != g.arguments.size() || f.is_compiled != g.is_compiled) return false;
    Renames renames;
    for (size_t i = 0; i < f.arguments.size(); ++i) renames[f.arguments[i].name] = g.arguments[i].name;
    const auto nodes_match = [&](const NodeDef& a, const NodeDef& b) {
      return a.name == b.name && NodesMatch(a, b, renames);
    };
    const auto returns_match = [&](const auto& a, const auto& b) {
      return a.first == b.first && TensorsMatch(a.second, b.second, renames);
    };
    return std::ranges::equal(f.results, g.results, {}, &tf::ArgDef::name, &tf::ArgDef::name) &&
           f.control_returns == g.control_returns && std::ranges::equal(f.returns, g.returns, returns_match) &&
           std::ranges::equal(f.nodes, g.nodes, nodes_match);
  }

  const tf::GraphDef& graph_;
  std::set<FunctionPair> seen_;
  std::vector<FunctionPair> pending_;
};

}  // namespace

Interface InterfaceOf(const tf::Program& program, const ModelSignature& signature) {
  const tf::NodeIndex index(program.graph.nodes);
  const std::vector<const NodeDef*> nodes = NeededNodes(program, index);
  Interface found = {.weight_bytes = WeightBytesWithFunctions(program.graph, nodes)};
  for (const tf::Feed& feed : program.feeds) {
    Port& port = found.inputs.emplace_back(PortOf(program, index, {feed.tensor, feed.name}, signature.inputs));
    if (feed.shape) port.shape = feed.shape;
  }
  for (const NodeDef* node : nodes) {
    if (program.feeds_are_complete || node->op != "Placeholder") continue;
    found.inputs.push_back(PortOf(program, index, {TensorName(node->name), TensorName(node->name)}, {}));
  }
  for (const tf::Fetch& fetch : program.fetches)
    found.outputs.push_back(PortOf(program, index, fetch, signature.outputs));
  return found;
}

bool AreIdentical(const tf::GraphDef& graph, const ModelSignature& a, const ModelSignature& b) {
  const auto are_alike = [](const Endpoint& x, const Endpoint& y) {
    return x.key == y.key && x.dtype == y.dtype && x.shape == y.shape;
  };
  if (!std::ranges::equal(a.inputs, b.inputs, are_alike) || !std::ranges::equal(a.outputs, b.outputs, are_alike)) {
    return false;
  }
  const auto have_same_tensors = [](const std::vector<Endpoint>& x, const std::vector<Endpoint>& y) {
    return std::ranges::equal(x, y, {}, &Endpoint::tensor, &Endpoint::tensor);
  };
  if (have_same_tensors(a.outputs, b.outputs)) return have_same_tensors(a.inputs, b.inputs);

  const tf::NodeIndex index(graph.nodes);
  const NodeDef* call_a = index.Find(NodeNameOf(a.outputs[0].tensor));
  const NodeDef* call_b = index.Find(NodeNameOf(b.outputs[0].tensor));
  if (call_a == nullptr || call_b == nullptr || !call_a->op.ends_with("PartitionedCall")) return false;
  for (size_t i = 0; i < a.outputs.size(); ++i) {
    const tf::TensorName x = tf::ParseTensorName(a.outputs[i].tensor);
    const tf::TensorName y = tf::ParseTensorName(b.outputs[i].tensor);
    if (x.node != call_a->name || y.node != call_b->name || x.output != y.output) return false;
  }
  CallComparer::Renames placeholders;
  for (size_t i = 0; i < a.inputs.size(); ++i) {
    placeholders[NodeNameOf(a.inputs[i].tensor)] = NodeNameOf(b.inputs[i].tensor);
  }
  return CallComparer(graph).AreSame(*call_a, *call_b, placeholders);
}

}  // namespace tf2onnx
