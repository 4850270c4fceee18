#include "tf/resolve.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::tf {
namespace {

// An unknown op has as many outputs as are read, up to this many.
constexpr int kMostUnknownOutputs = 4096;

const absl::flat_hash_map<std::string_view, StepKind>& StructuralKinds() {
  using enum StepKind;
  static const absl::flat_hash_map<std::string_view, StepKind> kKinds = {
      {"Const", kConstant},
      {"HostConst", kConstant},
      {"Identity", kIdentity},
      {"IdentityN", kIdentity},
      {"RefIdentity", kIdentity},
      {"PlaceholderWithDefault", kIdentity},
      {"Print", kIdentity},
      {"NoOp", kNothing},
      {"Assert", kNothing},
      {"PrintV2", kNothing},
      {"PartitionedCall", kCall},
      {"StatefulPartitionedCall", kCall},
      {"BatchFunction", kCall},
      {"If", kIf},
      {"StatelessIf", kIf},
      {"Case", kCase},
      {"StatelessCase", kCase},
      {"While", kWhile},
      {"StatelessWhile", kWhile},
      {"Switch", kSwitch},
      {"RefSwitch", kSwitch},
      {"_SwitchN", kSwitch},
      {"Merge", kMerge},
      {"RefMerge", kMerge},
      {"Enter", kEnter},
      {"RefEnter", kEnter},
      {"Exit", kExit},
      {"RefExit", kExit},
      {"NextIteration", kNextIteration},
      {"RefNextIteration", kNextIteration},
      {"LoopCond", kLoopCond},
  };
  return kKinds;
}

StepKind KindOfOp(std::string_view op) {
  const auto found = StructuralKinds().find(op);
  return found == StructuralKinds().end() ? StepKind::kOp : found->second;
}

size_t FewestInputs(const Step& step) {
  using enum StepKind;
  switch (step.kind) {
    case kIdentity:
      return step.output_types.size();
    case kSwitch:
      return 2;
    case kIf:
    case kCase:
    case kMerge:
    case kEnter:
    case kExit:
    case kNextIteration:
    case kLoopCond:
      return 1;
    default:
      return 0;
  }
}

// Adds a step for each node that is asked for, and then for each node that those read.
class Resolver {
 public:
  Resolver(const GraphDef& graph, const NodeIndex& index, const FunctionDef* function)
      : graph_(graph), index_(index), function_(function), step_of_node_(index.nodes().size(), -1) {}

  Plan ResolveCut(const Cut& cut) {
    for (const NodeOutput& argument : cut.arguments) {
      const int step = AddArgument();
      fed_.try_emplace({argument.node, argument.output}, step);
      fed_.try_emplace({argument.node, kAnyOutput}, step);
    }
    without_default_ = cut.without_default;
    for (const NodeOutput& result : cut.results) plan_.results.push_back(OutputOf(*result.node, result.output));
    for (const NodeDef* target : cut.targets) plan_.targets.push_back(StepOf(*target));
    return Finish();
  }

  Plan ResolveFunction() {
    for (const ArgDef& argument : function_->arguments) arguments_.try_emplace(argument.name, AddArgument());
    for (const ArgDef& result : function_->results) {
      const auto found = function_->returns.find(result.name);
      if (found == function_->returns.end()) Unreadable(Reader(), " does not define its result ", Quoted(result.name));
      AppendFunctionInput(found->second, plan_.results);
    }
    if (plan_.results.size() != function_->results.size()) Unreadable(Reader(), " returns a list as one result");
    for (const std::string& name : function_->control_returns) plan_.targets.push_back(StepOf(NodeNamed(name)));
    // Functions that predate control returns run all of their stateful nodes.
    if (function_->control_returns.empty()) {
      for (const NodeDef& node : function_->nodes) {
        const OpDef* op = FindOpDef(node.op);
        if (op != nullptr && op->is_stateful) plan_.targets.push_back(StepOf(node));
      }
    }
    return Finish();
  }

 private:
  static constexpr int kAnyOutput = -1;

  Plan Finish() {
    // Reading a step's inputs appends further steps.
    for (size_t i = 0; i < plan_.steps.size(); ++i) ResolveInputs(i);
    for (Step& step : plan_.steps) {
      step.first_slot = plan_.slot_count;
      plan_.slot_count += step.output_types.size();
    }
    Schedule(plan_);
    return std::move(plan_);
  }

  std::string Reader() const {
    if (function_ == nullptr) return reader_ ? absl::StrCat("node ", Quoted(reader_->name)) : "the model";
    const std::string function = absl::StrCat("function ", Quoted(function_->name));
    return reader_ ? absl::StrCat("node ", Quoted(reader_->name), " of ", function) : function;
  }

  const NodeDef& NodeNamed(std::string_view name) const {
    const NodeDef* node = index_.Find(name);
    if (node == nullptr) Unreadable(Reader(), " reads ", Quoted(name), ", but the graph has no node of that name");
    return *node;
  }

  int AddArgument() {
    plan_.steps.push_back({.kind = StepKind::kArgument, .output_types = {DType::kInvalid}});
    return static_cast<int>(plan_.steps.size()) - 1;
  }

  bool IsOpenInput(const NodeDef& node) const {
    if (function_ != nullptr) return false;
    if (node.op == "Placeholder" || node.op == "PlaceholderV2") return true;
    if (node.op == "PlaceholderWithDefault") return std::ranges::count(without_default_, &node) > 0;
    if (!EndsInputPipeline(node.op) || node.inputs.empty()) return false;
    // In a loop, each iteration takes another element, which one input cannot stand for.
    const NodeDef* source = index_.Find(ParseTensorName(node.inputs[0]).node);
    // An anonymous iterator is filled by the graph itself.
    return source != nullptr && KindOfOp(source->op) == StepKind::kOp && !source->op.starts_with("AnonymousIterator");
  }

  // TensorFlow ignores an attribute that an op does not have, but a later release may have given it a meaning.
  std::string UnknownAttribute(const NodeDef& node, const OpDef& op) const {
    if (graph_.producer_version <= kKnownProducerVersion || !op.runs_in_tensorflow) return {};
    for (const auto& [name, value] : node.attrs) {
      if (name.starts_with('_') || op.attr_defs.contains(name)) continue;
      // It chooses how a module is spread over devices.
      if (node.op == "XlaCallModule" && name == "use_shardy_partitioner") continue;
      return absl::StrCat("its attribute ", Quoted(name), " comes from a newer TensorFlow, and its meaning is unknown");
    }
    return {};
  }

  int StepOf(const NodeDef& node) {
    int& number = step_of_node_[static_cast<size_t>(&node - index_.nodes().data())];
    if (number >= 0) return number;
    number = static_cast<int>(plan_.steps.size());

    Step& step = plan_.steps.emplace_back();
    step.node = &node;
    step.defect = node.defect;
    step.op = FindOpDef(node.op);
    if (step.op != nullptr) {
      if (step.defect.empty()) step.defect = UnknownAttribute(node, *step.op);
      step.kind = IsOpenInput(node) ? StepKind::kOpenInput : KindOfOp(node.op);
      try {
        step.output_types = step.op->OutputTypes(node.attrs);
      } catch (const Error& error) {
        if (step.defect.empty()) step.defect = error.what();
      }
    } else if (const FunctionDef* callee = graph_.find_function(node.op)) {
      step.kind = StepKind::kCall;
      step.callee = callee;
      for (const ArgDef& result : callee->results) step.output_types.push_back(result.dtype);
    } else {
      step.output_types = node.output_types;
    }
    if (!step.defect.empty()) {
      step.kind = StepKind::kOp;
      step.op = nullptr;
      step.callee = nullptr;
    }
    return number;
  }

  Edge OutputOf(const NodeDef& node, int output) {
    if (const auto fed = fed_.find({&node, output}); fed != fed_.end()) return {fed->second, 0};
    const int number = StepOf(node);
    Step& step = plan_.steps[number];
    if (output >= std::ssize(step.output_types)) {
      if (step.op != nullptr || step.callee != nullptr || output >= kMostUnknownOutputs) {
        Unreadable(Reader(), " reads output ", output, " of ", Quoted(node.name), ", which has only ",
                   Count(std::ssize(step.output_types), "output"));
      }
      step.output_types.resize(static_cast<size_t>(output) + 1, DType::kInvalid);
    }
    return {number, output};
  }

  // The first output and the length of the output argument called `name`.
  std::pair<int64_t, int64_t> RangeOfArgument(const NodeDef& node, std::string_view name, int position) {
    const Step& step = plan_.steps[StepOf(node)];
    int64_t first = 0;
    if (step.op != nullptr) {
      for (const OpArg& output : step.op->outputs) {
        const int64_t length = step.op->LengthOf(output, node.attrs);
        if (output.name == name) return {first, length};
        first += length;
      }
    } else if (step.callee != nullptr) {
      for (const ArgDef& result : step.callee->results) {
        if (result.name == name) return {first, 1};
        ++first;
      }
    } else {
      // Without the op's definition, its output arguments are numbered as they are first read.
      std::vector<std::string_view>& names = outputs_of_unknown_[&node];
      if (std::ranges::count(names, name) == 0) names.push_back(name);
      return {std::ranges::find(names, name) - names.begin(), int64_t{position} + 1};
    }
    Unreadable(Reader(), " reads output ", Quoted(name), " of ", Quoted(node.name), ", which has no such output");
  }

  // `text` is "argument", "node:output_argument:position", or "node:output_argument" for a whole list.
  void AppendFunctionInput(std::string_view text, std::vector<Edge>& edges) {
    const size_t colon = text.find(':');
    if (const auto argument = arguments_.find(text.substr(0, colon)); argument != arguments_.end()) {
      edges.push_back({argument->second, 0});
      return;
    }
    const NodeDef& node = NodeNamed(text.substr(0, colon));
    if (colon == std::string_view::npos) {
      edges.push_back(OutputOf(node, 0));
      return;
    }
    const std::string_view rest = text.substr(colon + 1);
    const auto [name, position] = ParseTensorName(rest);
    const auto [first, length] = RangeOfArgument(node, name, position);
    if (position >= length && name != rest) {
      Unreadable(Reader(), " reads ", Quoted(text), ", but that list has only ", Count(length, "tensor"));
    }
    const int64_t end = name == rest ? length : int64_t{position} + 1;
    for (int64_t i = position; i < end; ++i) edges.push_back(OutputOf(node, static_cast<int>(first + i)));
  }

  void ResolveInputs(size_t number) {
    reader_ = plan_.steps[number].node;
    if (reader_ == nullptr || plan_.steps[number].kind == StepKind::kOpenInput) return;
    std::vector<Edge> inputs;
    std::vector<int> controls;
    for (const std::string_view text : reader_->inputs) {
      if (text.starts_with('^')) {
        if (arguments_.contains(text.substr(1))) continue;
        const NodeDef& node = NodeNamed(text.substr(1));
        if (!fed_.contains({&node, kAnyOutput})) controls.push_back(StepOf(node));
      } else if (function_ != nullptr) {
        AppendFunctionInput(text, inputs);
      } else {
        const TensorName name = ParseTensorName(text);
        inputs.push_back(OutputOf(NodeNamed(name.node), name.output));
      }
    }
    Step& step = plan_.steps[number];
    if (inputs.size() < FewestInputs(step)) {
      Unreadable(Reader(), " has ", Count(std::ssize(inputs), "input"), ", too few for ", Quoted(reader_->op));
    }
    step.inputs = std::move(inputs);
    step.controls = std::move(controls);
  }

  const GraphDef& graph_;
  const NodeIndex& index_;
  const FunctionDef* function_;  // Null for the outer graph.
  std::vector<int> step_of_node_;
  absl::flat_hash_map<std::pair<const NodeDef*, int>, int> fed_;
  absl::flat_hash_map<std::string_view, int> arguments_;
  absl::flat_hash_map<const NodeDef*, std::vector<std::string_view>> outputs_of_unknown_;
  std::vector<const NodeDef*> without_default_;
  const NodeDef* reader_ = nullptr;  // The node whose inputs are being resolved.
  Plan plan_;
};

}  // namespace

NodeIndex::NodeIndex(const std::vector<NodeDef>& nodes) : nodes_(nodes) {
  by_name_.reserve(nodes.size());
  for (const NodeDef& node : nodes) {
    const auto [entry, is_new] = by_name_.try_emplace(node.name, &node);
    if (!is_new) entry->second = nullptr;
  }
}

const NodeDef* NodeIndex::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  if (found->second == nullptr) Unreadable("the graph has several nodes named ", Quoted(name));
  return found->second;
}

TensorName ParseTensorName(std::string_view text) {
  const size_t colon = text.rfind(':');
  int output = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &output) || output < 0) {
    return {text, 0};
  }
  return {text.substr(0, colon), output};
}

Plan PlanCut(const GraphDef& graph, const NodeIndex& index, const Cut& cut) {
  return Resolver(graph, index, nullptr).ResolveCut(cut);
}

Plan PlanFunction(const GraphDef& graph, const FunctionDef& function) {
  const NodeIndex index(function.nodes);
  return Resolver(graph, index, &function).ResolveFunction();
}

std::optional<std::vector<DType>> OutputTypesOf(const GraphDef& graph, const NodeDef& node) {
  if (const OpDef* op = FindOpDef(node.op)) {
    try {
      return op->OutputTypes(node.attrs);
    } catch (const Error& error) {
      Unreadable("node ", Quoted(node.name), ": ", node.defect.empty() ? error.what() : node.defect);
    }
  }
  const FunctionDef* callee = graph.find_function(node.op);
  if (callee == nullptr) return std::nullopt;
  std::vector<DType> types;
  for (const ArgDef& result : callee->results) types.push_back(result.dtype);
  return types;
}

std::vector<std::string> StructuralOps() {
  std::vector<std::string> ops;
  for (const auto& [op, kind] : StructuralKinds()) ops.emplace_back(op);
  return ops;
}

bool EndsInputPipeline(std::string_view op) {
  return op == "IteratorGetNext" || op == "IteratorGetNextSync" || op.starts_with("QueueDequeue");
}

}  // namespace tf2onnx::tf
