#include "import/signature.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <set>
#include <utility>

#include "import/graph_interface.h"
#include "support/error.h"
#include "support/text.h"
#include "tf/op_def.h"

namespace tf2onnx {
namespace {

bool IsOneOf(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

// Leftovers of saving, training, logging and v1 control flow, which nothing reads but which are not results.
bool IsBookkeeping(const tf::NodeDef& node, const tf::NodeDef* first_input) {
  const std::string_view op = node.op;
  return op.starts_with("Assign") || op.starts_with("Apply") || op.starts_with("SparseApply") ||
         op.starts_with("Restore") || op.ends_with("Summary") ||
         IsOneOf(op, {"Placeholder", "PlaceholderWithDefault", "Const", "Variable", "VariableV2", "VarHandleOp",
                      "VarIsInitializedOp", "IsVariableInitialized", "Switch", "_SwitchN", "Exit"}) ||
         (op == "Merge" && absl::StrContains(node.name, "/branch_executed/")) ||
         (op == "Identity" && first_input != nullptr && IsOneOf(first_input->op, {"Switch", "_SwitchN"}));
}

size_t OutputCount(const tf::NodeDef& node, const tf::GraphDef& graph) {
  if (const tf::FunctionDef* function = graph.find_function(node.op)) return function->results.size();
  const tf::OpDef* op = tf::FindOpDef(node.op);
  // The other outputs of a batch norm serve training.
  if (op == nullptr || node.op.starts_with("FusedBatchNorm")) return 1;
  try {
    return op->OutputTypes(node.attrs).size();
  } catch (const Error&) {
    return 1;  // Normalize reports the node.
  }
}

// The outputs of nodes that nothing reads. If some depend on a placeholder, only those.
std::vector<std::string> TerminalTensors(const tf::GraphDef& graph) {
  absl::flat_hash_map<std::string_view, const tf::NodeDef*> nodes;
  absl::flat_hash_map<std::string_view, std::vector<const tf::NodeDef*>> readers;
  absl::flat_hash_set<std::string_view> read;
  std::vector<const tf::NodeDef*> pending;
  for (const tf::NodeDef& node : graph.nodes) {
    nodes[node.name] = &node;
    if (node.op == "Placeholder") pending.push_back(&node);
    for (const std::string& input : node.inputs) {
      readers[NodeNameOf(input)].push_back(&node);
      // A result may be a control input of the NoOp that ends a frozen function.
      if (node.op != "NoOp") read.insert(NodeNameOf(input));
    }
  }
  absl::flat_hash_set<const tf::NodeDef*> depends_on_input;
  while (!pending.empty()) {
    const tf::NodeDef* node = pending.back();
    pending.pop_back();
    for (const tf::NodeDef* reader : readers[node->name]) {
      if (depends_on_input.insert(reader).second) pending.push_back(reader);
    }
  }

  std::vector<std::string> dependent;
  std::vector<std::string> constant;
  for (const tf::NodeDef& node : graph.nodes) {
    if (read.contains(node.name)) continue;
    if (IsBookkeeping(node, node.inputs.empty() ? nullptr : nodes[NodeNameOf(node.inputs[0])])) continue;
    for (size_t i = 0, count = OutputCount(node, graph); i < count; ++i) {
      (depends_on_input.contains(&node) ? dependent : constant).push_back(absl::StrCat(node.name, ":", i));
    }
  }
  return dependent.empty() ? constant : dependent;
}

std::string GraphNameOf(const Endpoint& endpoint) {
  return endpoint.graph_name.empty() ? TensorName(endpoint.tensor) : endpoint.graph_name;
}

class Selector {
 public:
  Selector(tf::Program& program, const ModelSignature& signature, const ImportOptions& options)
      : program_(program), signature_(signature), options_(options) {}

  // Inputs that the user lists come first, named as typed. The signature's others follow.
  void ChooseFeeds() {
    std::set<std::string> taken;
    for (const InputSpec& input : options_.inputs) {
      const auto [endpoint, tensor, name] = Resolve(input.name, signature_.inputs);
      if (!taken.insert(tensor).second) UsageError("--inputs names ", Quoted(input.name), " twice");
      program_.feeds.push_back({tensor, name, input.shape || endpoint == nullptr ? input.shape : endpoint->shape});
    }
    for (const std::string& name : options_.use_default) {
      const std::string tensor = Resolve(name, signature_.inputs).tensor;
      program_.use_default.emplace_back(NodeNameOf(tensor));
      taken.insert(tensor);
    }
    for (const std::string& name : options_.ignore_default) {
      program_.ignore_default.emplace_back(NodeNameOf(Resolve(name, signature_.inputs).tensor));
    }
    for (const Endpoint& input : signature_.inputs) {
      const std::string tensor = TensorName(input.tensor);
      if (taken.insert(tensor).second) program_.feeds.push_back({tensor, NameOf(input), input.shape});
    }
    program_.feeds_are_complete = !signature_.inputs.empty();
  }

  void ChooseFetches(Diagnostics& diagnostics) {
    std::set<std::string> names;
    const auto fetch = [&](const std::string& tensor, const std::string& name) {
      if (names.insert(name).second) program_.fetches.push_back({tensor, name});
    };
    for (const std::string& output : options_.outputs) {
      const Match match = Resolve(output, signature_.outputs);
      fetch(match.tensor, match.name);
    }
    if (!options_.outputs.empty()) return;
    for (const Endpoint& output : signature_.outputs) fetch(TensorName(output.tensor), NameOf(output));
    if (!signature_.outputs.empty()) return;

    const std::vector<std::string> terminals = TerminalTensors(program_.graph);
    if (terminals.empty()) UsageError("cannot tell which nodes are the graph's outputs: name them with --outputs");
    for (const std::string& tensor : terminals) fetch(tensor, tensor);
    diagnostics.Note(absl::StrCat("no --outputs given: using the graph's terminal nodes ", QuotedList(terminals)));
  }

 private:
  struct Match {
    const Endpoint* endpoint;  // Null for a tensor that the signature does not list.
    std::string tensor;
    std::string name;
  };

  std::string NameOf(const Endpoint& endpoint) const {
    return options_.use_graph_names ? GraphNameOf(endpoint) : endpoint.key;
  }

  // The user may type a signature's key, or a tensor's name.
  Match Resolve(const std::string& typed, const std::vector<Endpoint>& endpoints) const {
    const std::string tensor = TensorName(typed);
    for (const Endpoint& endpoint : endpoints) {
      if (endpoint.key == typed) return {&endpoint, TensorName(endpoint.tensor), NameOf(endpoint)};
    }
    for (const Endpoint& endpoint : endpoints) {
      if (GraphNameOf(endpoint) == tensor || TensorName(endpoint.tensor) == tensor) {
        return {&endpoint, TensorName(endpoint.tensor), tensor};
      }
    }
    const std::vector<tf::NodeDef>& nodes = program_.graph.nodes;
    if (endpoints.empty() || std::any_of(nodes.begin(), nodes.end(),
                                         [&](const tf::NodeDef& node) { return node.name == NodeNameOf(typed); })) {
      return {nullptr, tensor, tensor};
    }
    for (const Endpoint& endpoint : endpoints) {
      if (TensorName(endpoint.key) == tensor) return {&endpoint, TensorName(endpoint.tensor), tensor};
    }
    return {nullptr, tensor, tensor};  // Inside a function, if anywhere.
  }

  tf::Program& program_;
  const ModelSignature& signature_;
  const ImportOptions& options_;
};

// When flags cut the graph, the signature's other inputs stay only if they are still needed.
void DropUnneededInputs(Graph& graph, const tf::Program& program, size_t listed_count) {
  std::set<std::string_view> unlisted;
  for (size_t i = listed_count; i < program.feeds.size(); ++i) unlisted.insert(program.feeds[i].name);
  for (size_t i = graph.inputs().size(); i-- > 0;) {
    const Value& input = *graph.inputs()[i];
    if (input.uses().empty() && unlisted.contains(input.name())) graph.RemoveInput(i);
  }
}

void ReportFoundInputs(const Graph& graph, const tf::Program& program, Diagnostics& diagnostics) {
  absl::flat_hash_set<std::string_view> fed;
  for (const tf::Feed& feed : program.feeds) fed.insert(feed.name);
  absl::flat_hash_set<std::string_view> placeholders;
  for (const tf::NodeDef& node : program.graph.nodes) {
    if (node.op == "Placeholder") placeholders.insert(node.name);
  }
  std::vector<std::string> found;
  for (const Value* input : graph.inputs()) {
    if (!fed.contains(input->name()) && placeholders.contains(NodeNameOf(input->name())))
      found.push_back(input->name());
  }
  if (found.empty()) return;
  if (program.feeds.empty()) {
    diagnostics.Note(absl::StrCat("no --inputs given: using the graph's placeholders ", QuotedList(found)));
  } else {
    diagnostics.Warn(
        absl::StrCat("the outputs also need placeholders that --inputs does not list, so these become "
                     "inputs too: ",
                     QuotedList(found)));
  }
}

// Tracing with a nested Python list makes each number an input of its own, named after its position.
void WarnOfTracedLists(const Graph& graph, Diagnostics& diagnostics) {
  constexpr size_t kSuspiciousCount = 16;
  std::vector<std::string> scalars;
  size_t numbered_count = 0;
  for (const Value* input : graph.inputs()) {
    if (!input->has_rank() || input->rank() != 0) continue;
    scalars.push_back(input->name());
    const std::string_view name = NodeNameOf(input->name());
    const size_t before_digits = name.find_last_not_of("0123456789");
    if (before_digits < name.size() - 1 && name[before_digits] == '_') ++numbered_count;
  }
  if (numbered_count < kSuspiciousCount) return;
  diagnostics.Warn(absl::StrCat(
      "the signature has ", scalars.size(), " scalar inputs (", QuotedList(scalars, 3),
      "). The model was probably traced with nested Python lists, which TensorFlow saves as one input for each number, "
      "with the batch size fixed. To get one input with a dynamic batch, trace it with tensors (tf.constant) or give "
      "it an input_signature, and save it again"));
}

}  // namespace

std::string_view NodeNameOf(std::string_view tensor) {
  if (tensor.starts_with('^')) tensor.remove_prefix(1);
  return tensor.substr(0, tensor.find(':'));
}

std::string TensorName(std::string_view name) {
  return absl::StrCat(name, name.find(':') == std::string_view::npos ? ":0" : "");
}

std::unique_ptr<Graph> NormalizeWithSignature(tf::Program program, const ModelSignature& signature,
                                              const ImportOptions& options, Diagnostics& diagnostics) {
  Selector selector(program, signature, options);
  selector.ChooseFeeds();
  selector.ChooseFetches(diagnostics);
  for (const Endpoint& input : signature.inputs) program.declared_inputs.push_back(input.key);
  for (const Endpoint& output : signature.outputs) program.declared_outputs.push_back({output.tensor, output.key});
  if (options.state_as_io) program.carried_state = tf::CarriedState::kAll;
  if (options.reset_state) program.carried_state = tf::CarriedState::kNone;

  program.tracks_provenance = options.tracks_provenance;
  std::unique_ptr<Graph> graph = tf::Normalize(program, diagnostics);
  if (!options.inputs.empty() || !options.outputs.empty()) DropUnneededInputs(*graph, program, options.inputs.size());
  if (program.feeds_are_complete) {
    WarnOfTracedLists(*graph, diagnostics);
  } else {
    ReportFoundInputs(*graph, program, diagnostics);
  }
  return graph;
}

Interface InterfaceWithSignature(tf::Program program, const ModelSignature& signature, const ImportOptions& options) {
  Diagnostics repeated_on_import;
  Selector selector(program, signature, options);
  selector.ChooseFeeds();
  selector.ChooseFetches(repeated_on_import);
  return InterfaceOf(program, signature);
}

}  // namespace tf2onnx
