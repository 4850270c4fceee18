#include "tf/normalize.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "ir/provenance.h"
#include "support/text.h"
#include "tf/endpoints.h"
#include "tf/inner_tensors.h"
#include "tf/interpreter.h"
#include "tf/prune.h"
#include "tf/resolve.h"
#include "tf/seeds.h"
#include "tf/stablehlo/signed_zeros.h"
#include "tf/state.h"
#include "tf/stateful_ops.h"
#include "tf/trace.h"

namespace tf2onnx::tf {
namespace {

using NodeNames = std::set<std::string>;

// A fetch inside a function is found only if that is called, so these nodes run too.
NodeNames CallsToSearch(const Program& program) {
  NodeNames calls;
  for (const Fetch& output : program.declared_outputs) calls.emplace(ParseTensorName(output.tensor).node);
  if (!calls.empty()) return calls;
  for (const NodeDef& node : program.graph.nodes) {
    const bool is_call = FindOpDef(node.op) != nullptr ? node.op.ends_with("PartitionedCall")
                                                       : program.graph.find_function(node.op) != nullptr;
    if (is_call) calls.insert(node.name);
  }
  return calls;
}

// Does symbolically what a session does: restores the variables, runs the init ops, and then computes the fetches.
class Normalizer {
 public:
  Normalizer(const Program& program, Graph& graph, Diagnostics& diagnostics)
      : program_(program),
        graph_(graph),
        diagnostics_(diagnostics),
        index_(program.graph.nodes),
        trace_(graph),
        interpreter_(program, index_, trace_, std::bind_front(&Normalizer::OpenInput, this)),
        inner_(program, trace_),
        use_hints_(std::ranges::none_of(program.feeds, [](const Feed& feed) { return feed.shape.has_value(); })) {}

  // `calls` are the outer nodes that hold the fetches inside functions. Without them, a search finds these. If it ran
  // others too, which may have changed a variable, the graph is left unfinished and the right ones are returned.
  std::optional<NodeNames> Run(const std::optional<NodeNames>& calls) {
    Cut cut;
    Values feeds;
    for (const Feed& feed : program_.feeds) {
      if (IsOuter(feed.tensor)) {
        cut.arguments.push_back(AddFeed(feed));
        feeds.push_back(graph_.inputs().back());
      } else {
        inner_.AddFeed(feed, graph_.AddInput({}, feed.name));
      }
    }
    std::vector<std::string> output_names;
    for (const Fetch& fetch : program_.fetches) {
      if (IsOuter(fetch.tensor)) {
        cut.results.push_back(FindEndpoint(program_, index_, fetch.tensor, Role::kOutput));
      } else {
        inner_.AddFetch(fetch);
      }
      output_names.push_back(fetch.name);
    }
    const bool has_inner_fetch = cut.results.size() < output_names.size();
    NodeNames searched;
    if (has_inner_fetch) searched = calls ? *calls : CallsToSearch(program_);
    for (const NodeDef& node : program_.graph.nodes) {
      if (searched.contains(node.name)) cut.targets.push_back(&node);
    }
    for (const std::string& name : program_.use_default)
      asked_for_default_.insert(FindDefaulted(name, "--use_default"));
    for (const std::string& name : program_.ignore_default) {
      cut.without_default.push_back(FindDefaulted(name, "--ignore_default"));
    }

    const ValuePreservingEdits edits(graph_);
    Initialize();
    CallState state(trace_, graph_);
    graph_.SetOutputs(Fetched(std::move(cut), feeds));
    if (NodeNames callers = inner_.CallersOfFetches(); !calls && callers != searched) return callers;
    graph_.set_output_names(std::move(output_names));
    state.Finish(program_.carried_state, diagnostics_);
    inner_.RemoveTaps();

    Prune(graph_);
    MarkEqualSeeds(graph_);
    AddOpenInputs();
    state.AddInputs();
    trace_.LoadDeferred();
    stablehlo::KeepSignsOfZeros(graph_);
    FinishRewrite(graph_);
    return std::nullopt;
  }

 private:
  bool IsOuter(std::string_view tensor) const { return index_.Find(ParseTensorName(tensor).node) != nullptr; }

  // Runs the model, and returns a value for each fetch.
  Values Fetched(Cut cut, const Values& feeds) {
    if (inner_.empty()) return RunCut(std::move(cut), feeds);
    interpreter_.set_observer(std::bind_front(&InnerTensors::Observe, &inner_));
    const Values outer = RunCut(std::move(cut), feeds);
    const Values inner = inner_.Connect(use_hints_);
    Values fetched;
    auto next_outer = outer.begin();
    auto next_inner = inner.begin();
    for (const Fetch& fetch : program_.fetches)
      fetched.push_back(IsOuter(fetch.tensor) ? *next_outer++ : *next_inner++);
    return fetched;
  }

  NodeOutput AddFeed(const Feed& feed) {
    const NodeOutput tensor = FindEndpoint(program_, index_, feed.tensor, Role::kInput);
    Type type = DeclaredType(program_.graph, index_, tensor, use_hints_);
    if (feed.shape) type.shape = FromPartialShape(feed.shape);
    graph_.AddInput(std::move(type), feed.name);
    return tensor;
  }

  const NodeDef* FindDefaulted(const std::string& name, std::string_view flag) const {
    const NodeDef* node = FindEndpoint(program_, index_, name, Role::kInput).node;
    if (node->op != "PlaceholderWithDefault") {
      UsageError(flag, " names ", Quoted(name), ", whose op is ", Quoted(node->op), " and not PlaceholderWithDefault");
    }
    return node;
  }

  // Each asset's tensor is fed with its file name.
  Values RunCut(Cut cut, Values arguments) {
    for (const auto& [tensor, file_name] : program_.assets) {
      const TensorName name = ParseTensorName(tensor);
      const NodeDef* node = index_.Find(name.node);
      if (node == nullptr) continue;
      cut.arguments.push_back({node, name.output});
      arguments.push_back(trace_.Constant(Tensor::FromStrings({}, {file_name})));
    }
    const Plan plan = PlanCut(program_.graph, index_, cut);
    if (!cut.results.empty()) NoteDefaults(plan);
    return interpreter_.Run(plan, arguments);
  }

  void NoteDefaults(const Plan& plan) {
    std::vector<std::string> names;
    for (const Step& step : plan.steps) {
      const bool takes_default = step.kind == StepKind::kIdentity && step.node->op == "PlaceholderWithDefault";
      if (takes_default && !asked_for_default_.contains(step.node)) names.push_back(step.node->name);
    }
    if (names.empty()) return;
    diagnostics_.Note(
        absl::StrCat("using the default value of ", QuotedList(names), "; --ignore_default makes it an input"));
  }

  void RunTarget(std::string_view name) {
    const NodeDef* node = index_.Find(ParseTensorName(name).node);
    if (node == nullptr) Unreadable("the model is set up by node ", Quoted(name), ", which its graph does not have");
    RunCut({.targets = {node}}, {});
  }

  void Initialize() {
    if (!program_.restore_op.empty()) RunTarget(program_.restore_op);
    for (const std::string& name : program_.init_ops) RunTarget(name);
    if (!program_.init_ops.empty()) return;

    // A bare graph does not name its init op, but may still hold the initializers of its tables.
    Cut cut;
    for (const NodeDef& node : program_.graph.nodes) {
      if (!IsTableInitializer(node.op) || node.inputs.empty()) continue;
      const NodeDef* table = index_.Find(ParseTensorName(node.inputs[0]).node);
      if (table != nullptr && table->op.starts_with("HashTable")) cut.targets.push_back(&node);
    }
    if (!cut.targets.empty()) RunCut(std::move(cut), {});
  }

  Value* OpenInput(const NodeDef& node, int output, DType dtype) {
    Value*& value = open_inputs_[{&node, output}];
    if (value == nullptr) {
      value = graph_.Append("Placeholder", {}, {}, 1)->output();
      value->set_type({dtype});
    }
    return value;
  }

  void AddOpenInputs() {
    std::vector<std::string> missing;
    for (const auto& [tensor, value] : open_inputs_) {
      if (value->producer()->is_erased()) continue;
      const auto& [node, output] = tensor;
      const std::string name = absl::StrCat(node->name, ":", output);
      if (program_.feeds_are_complete && node->op.starts_with("Placeholder") && node->op != "PlaceholderWithDefault") {
        missing.push_back(name);
        continue;
      }
      value->ReplaceAllUsesWith(graph_.AddInput(DeclaredType(program_.graph, index_, {node, output}, true), name));
      graph_.Erase(value->producer());
    }
    if (!missing.empty()) {
      UsageError("the outputs also depend on ", QuotedList(missing), ", which ", missing.size() == 1 ? "is" : "are",
                 " not among the inputs; list every needed placeholder with --inputs");
    }
  }

  const Program& program_;
  Graph& graph_;
  Diagnostics& diagnostics_;
  NodeIndex index_;
  Trace trace_;
  Interpreter interpreter_;
  InnerTensors inner_;
  bool use_hints_;
  std::set<const NodeDef*> asked_for_default_;
  // The nodes are in one array, so this is the file's order.
  std::map<std::pair<const NodeDef*, int>, Value*> open_inputs_;
};

std::unique_ptr<Graph> NewGraph(const Program& program) {
  auto graph = std::make_unique<Graph>(Dialect::kTensorFlow);
  if (program.tracks_provenance) graph->TrackProvenance();
  return graph;
}

}  // namespace

std::unique_ptr<Graph> Normalize(const Program& program, Diagnostics& diagnostics) {
  auto graph = NewGraph(program);
  const Diagnostics before = diagnostics;
  const std::optional<NodeNames> callers = Normalizer(program, *graph, diagnostics).Run(std::nullopt);
  if (!callers) return graph;
  diagnostics = before;
  graph = NewGraph(program);
  Normalizer(program, *graph, diagnostics).Run(callers);
  return graph;
}

}  // namespace tf2onnx::tf
