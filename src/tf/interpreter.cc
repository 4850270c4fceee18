#include "tf/interpreter.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "ir/provenance.h"
#include "support/text.h"
#include "tf/combiners.h"
#include "tf/resolve.h"
#include "tf/stablehlo/call_module.h"
#include "tf/variadic.h"
#include "tf/xla.h"

namespace tf2onnx::tf {
namespace {

// Frees its callers in a loop, where shared_ptr would recurse once for each level of calls.
struct ChainedSource : Source {
  explicit ChainedSource(Source source) : Source(std::move(source)) {}
  ChainedSource(const ChainedSource&) = delete;
  ChainedSource& operator=(const ChainedSource&) = delete;
  ~ChainedSource() {
    while (caller.use_count() == 1) caller = SourcePtr(caller->caller);
  }
};

// Reads an attribute that the structure of the graph depends on.
template <typename T>
const T& RequiredAttr(const NodeDef& node, std::string_view name) {
  const Attr* attr = node.attrs.Find(name);
  const T* value = attr ? attr->GetIf<T>() : nullptr;
  if (value == nullptr) Unreadable("node ", Quoted(node.name), " lacks a valid attribute ", Quoted(name));
  return *value;
}

std::optional<int64_t> ConstantSelector(const Value& value) {
  const Tensor* tensor = value.constant();
  if (tensor == nullptr || tensor->rank() != 0) return std::nullopt;
  if (tensor->dtype() != DType::kBool && !IsInteger(tensor->dtype())) return std::nullopt;
  return tensor->ToInts()[0];
}

}  // namespace

Values Interpreter::Activation::Get(const std::vector<Edge>& edges) {
  Values values;
  values.reserve(edges.size());
  for (const Edge& edge : edges) values.push_back((*this)[edge]);
  return values;
}

void Interpreter::Activation::Set(const Step& step, const Values& outputs) {
  if (outputs.size() != step.output_types.size()) {
    Unreadable("node ", Quoted(step.node->name), " declares ", Count(std::ssize(step.output_types), "output"),
               ", but has ", outputs.size());
  }
  std::ranges::copy(outputs, slots.begin() + static_cast<ptrdiff_t>(step.first_slot));
}

SourcePtr Interpreter::Activation::SourceOf(const Step& step) const {
  return std::make_shared<ChainedSource>(
      Source{step.node->name, step.node->op, caller, tracks_provenance && function ? function->name : std::string()});
}

Interpreter::Interpreter(const Program& program, const NodeIndex& index, Trace& trace, OpenInput open_input)
    : program_(program),
      trace_(trace),
      open_input_(std::move(open_input)),
      globals_(program.graph),
      frozen_(index, trace) {}

Values Interpreter::Run(const Plan& plan, const Values& arguments) {
  Activation activation = Activate(plan, arguments);
  RunBlock(activation, plan.block);
  Values results = activation.Get(plan.results);
  for (Value*& result : results) result = trace_.Dereference(result);
  return results;
}

Interpreter::Activation Interpreter::Activate(const Plan& plan, const Values& arguments) const {
  Activation activation = {.plan = &plan, .slots = arguments};
  // An op may run its function on whole tensors at once, where TensorFlow runs it on their elements.
  activation.tracks_provenance = program_.tracks_provenance && running_ops_ == 0;
  activation.slots.resize(plan.slot_count);
  return activation;
}

const FunctionDef& Interpreter::FunctionNamed(const std::string& name, const Source& caller) const {
  const FunctionDef* function = program_.graph.find_function(name);
  if (function == nullptr) {
    Unreadable("node ", Quoted(caller.name), " calls function ", Quoted(name), ", which the model does not hold");
  }
  return *function;
}

Interpreter::Activation Interpreter::Enter(const Call& call, const SourcePtr& caller) {
  const FunctionDef& function = *call.function;
  if (!running_.insert(&function).second) {
    Refuse("function ", Quoted(function.name), " calls itself, through node ", Quoted(caller->name),
           "; ONNX has no recursion");
  }
  if (call.arguments.size() != function.arguments.size()) {
    Unreadable("node ", Quoted(caller->name), " passes ", Count(std::ssize(call.arguments), "argument"),
               " to function ", Quoted(function.name), ", which takes ", function.arguments.size());
  }
  auto plan = plans_.find(&function);
  if (plan == plans_.end()) plan = plans_.emplace(&function, PlanFunction(program_.graph, function)).first;

  Values arguments = call.arguments;
  for (Value*& argument : arguments) argument = trace_.Dereference(argument);
  Activation activation = Activate(plan->second, arguments);
  activation.function = &function;
  activation.caller = caller;
  activation.is_compiled = call.is_compiled || function.is_compiled;
  if (activation.is_compiled) ++running_compiled_;
  // Arguments and further outputs are cheap, but not free.
  Spend(1 + plan->second.slot_count / 8, activation);
  return activation;
}

Values Interpreter::Leave(Activation& activation) {
  running_.erase(activation.function);
  if (activation.is_compiled) --running_compiled_;
  return activation.Get(activation.plan->results);
}

void Interpreter::Spend(size_t nodes, const Activation& activation) {
  if (activation.function == nullptr) return;
  inlined_nodes_ += nodes;
  if (inlined_nodes_ > kMostInlinedNodes) {
    Refuse("inlining function ", Quoted(activation.function->name), " takes the graph past the limit of ",
           kMostInlinedNodes, " inlined nodes");
  }
}

Values Interpreter::RunFunction(const Call& call, const SourcePtr& caller) {
  Activation activation = Enter(call, caller);
  RunBlock(activation, activation.plan->block);
  return Leave(activation);
}

void Interpreter::Complete(Activation& activation, const Step& step, Values results) const {
  if (observer_ && activation.function != nullptr) observer_(*step.node, activation.caller, results);
  activation.Set(step, results);
  if (activation.tracks_provenance) RememberTensors(activation, step, results);
}

void Interpreter::RememberTensors(const Activation& activation, const Step& step, const Values& results) const {
  using enum StepKind;
  if (step.kind != kOp && step.kind != kIf && step.kind != kCase && step.kind != kWhile) return;
  const SourcePtr source = activation.SourceOf(step);
  for (int i = 0; i < std::ssize(results); ++i) {
    const Value* result = results[i];
    // A handle, or the flow of a TensorArray, stands for something else here.
    if (result == nullptr || result->dtype() != step.output_types[i] || result->dtype() == DType::kResource) continue;
    SourceTensor tensor = {.node = source, .output = i, .dtype = result->dtype(), .depth = trace_.depth()};
    if (program_.identify_tensor && !program_.identify_tensor(tensor)) continue;
    result->graph()->provenance()->Add(*result, {std::make_shared<const SourceTensor>(std::move(tensor))});
  }
}

FunctionCaller Interpreter::CallerForCurrentNode() {
  return [this, caller = trace_.source()](const std::string& function, const Values& arguments) {
    const absl::Cleanup restore = [this, current = trace_.source()] { trace_.set_source(current); };
    return RunFunction({&FunctionNamed(function, *caller), arguments}, caller);
  };
}

// Calls go on a stack of their own. Only regions recurse, and their nesting is limited.
void Interpreter::RunBlock(Activation& activation, const Block& block) {
  struct Position {
    Activation* activation;
    const Block* block;
    size_t next = 0;
  };
  std::deque<Activation> callees;
  std::vector<Position> stack = {{&activation, &block}};
  while (true) {
    Position& top = stack.back();
    if (top.next == top.block->size()) {
      stack.pop_back();
      if (stack.empty()) return;
      const Position& caller = stack.back();
      const Step& call = caller.activation->plan->steps[(*caller.block)[caller.next - 1].index];
      Complete(*caller.activation, call, Leave(callees.back()));
      callees.pop_back();
      continue;
    }
    Activation& current = *top.activation;
    const Unit unit = (*top.block)[top.next++];
    if (unit.kind == Unit::Kind::kConditional) {
      RunConditional(current, current.plan->conditionals[unit.index]);
    } else if (unit.kind == Unit::Kind::kLoop) {
      RunLoop(current, current.plan->loops[unit.index]);
    } else if (const std::optional<Call> call = RunStep(current, current.plan->steps[unit.index])) {
      Activation& callee = callees.emplace_back(Enter(*call, trace_.source()));
      stack.push_back({&callee, &callee.plan->block});
    }
  }
}

std::optional<Interpreter::Call> Interpreter::RunStep(Activation& activation, const Step& step) {
  using enum StepKind;
  if (step.kind == kArgument) return std::nullopt;
  Spend(1 + step.inputs.size() / 8, activation);
  if (step.kind == kNothing) return std::nullopt;
  Values values = activation.Get(step.inputs);
  if (step.kind == kOp || (step.kind >= kCall && step.kind <= kWhile)) trace_.set_source(activation.SourceOf(step));

  switch (step.kind) {
    case kOp: {
      ++running_ops_;
      const absl::Cleanup leave = [this] { --running_ops_; };
      values = RunOp(step, values);
      break;
    }
    case kConstant:
      values = {frozen_.OutputOfConstant(*step.node, RequiredAttr<Tensor>(*step.node, "value"))};
      if (values[0]->name().empty()) values[0]->set_name(step.node->name);
      break;
    case kOpenInput:
      for (int i = 0; i < std::ssize(step.output_types); ++i) {
        values.push_back(open_input_(*step.node, i, step.output_types[i]));
      }
      break;
    case kCall: {
      const FunctionDef* callee = step.callee;
      if (callee == nullptr) callee = &FunctionNamed(RequiredAttr<std::string>(*step.node, "f"), *trace_.source());
      return Call{callee, std::move(values), AsksForCompilation(step.node->attrs)};
    }
    case kIf:
    case kCase:
      return RunBranches(activation, step, std::move(values));
    case kWhile:
      values = RunWhile(step, values);
      break;
    case kSwitch:
      values = Values(step.output_types.size(), values[0]);
      break;
    case kMerge:
      values = {values[0], MergeIndex(step, 0)};
      break;
    case kIdentity:
      // A reference is passed on as one, since Identity shares the variable's memory and sees later writes.
      for (Value*& value : values) value = frozen_.OutputOfIdentity(*step.node, value);
      [[fallthrough]];
    default:
      values.resize(step.output_types.size());
  }
  Complete(activation, step, std::move(values));
  return std::nullopt;
}

std::vector<const FunctionDef*> Interpreter::BranchesOf(const Step& step, const Source& source) const {
  const std::vector<std::string> names = step.kind == StepKind::kCase
                                             ? RequiredAttr<std::vector<std::string>>(*step.node, "branches")
                                             : std::vector{RequiredAttr<std::string>(*step.node, "then_branch"),
                                                           RequiredAttr<std::string>(*step.node, "else_branch")};
  if (names.empty()) Unreadable("node ", Quoted(source.name), " has no branches");
  std::vector<const FunctionDef*> branches;
  branches.reserve(names.size());
  for (const std::string& name : names) branches.push_back(&FunctionNamed(name, source));
  return branches;
}

std::optional<Interpreter::Call> Interpreter::RunBranches(Activation& activation, const Step& step, Values inputs) {
  const SourcePtr source = trace_.source();
  const std::vector<const FunctionDef*> branches = BranchesOf(step, *source);
  const bool is_if = step.kind == StepKind::kIf;
  Value* selector = trace_.Dereference(inputs[0]);
  inputs.erase(inputs.begin());

  if (const std::optional<int64_t> chosen = ConstantSelector(*selector)) {
    if (is_if) return Call{branches[*chosen != 0 ? 0 : 1], std::move(inputs)};
    // An index out of range takes the last branch.
    return Call{*chosen >= 0 && *chosen < std::ssize(branches) ? branches[*chosen] : branches.back(),
                std::move(inputs)};
  }
  Complete(activation, step, trace_.Branches(is_if ? "If" : "Case", selector, branches.size(), [&](size_t i) {
    return RunFunction({branches[i], inputs}, source);
  }));
  return std::nullopt;
}

Values Interpreter::RunWhile(const Step& step, const Values& inputs) {
  const SourcePtr source = trace_.source();
  const auto run = [&](std::string_view attr) -> Trace::Body {
    const FunctionDef* function = &FunctionNamed(RequiredAttr<std::string>(*step.node, attr), *source);
    return [this, function, &source](const Values& state) { return RunFunction({function, state}, source); };
  };
  return trace_.While(inputs, run("cond"), run("body"));
}

// After an op that may have written to its resources in an unknown way, they cannot be read.
void Interpreter::Spoil(const Values& inputs, bool includes_references, const std::string& reason) {
  for (const Value* input : inputs) {
    Resource* resource = trace_.ResourceOf(input);
    if (resource == nullptr || (resource->kind == Resource::Kind::kRefVariable && !includes_references)) continue;
    trace_.Write(*resource, trace_.Refused(resource->initial->dtype(), reason));
  }
}

Values Interpreter::RunModule(const Step& step, const Attrs& attrs, const Values& inputs) {
  const SourcePtr source = trace_.source();
  const auto call = [&](const std::string& name, const Values& arguments) {
    const SourcePtr caller = trace_.source();
    Values results = RunFunction({&FunctionNamed(name, *source), arguments, true}, caller);
    trace_.set_source(caller);
    return results;
  };
  const bool may_call = attrs.Has("function_list") && !attrs.StringList("function_list").empty();
  try {
    return stablehlo::InlineModule({trace_, call}, attrs, inputs, step.output_types);
  } catch (const Error& error) {
    const std::string message = absl::StrCat("node ", Quoted(source->name), " (XlaCallModule): ", error.what());
    if (error.kind() != ErrorKind::kUnsupported || may_call) Fail(error.kind(), message);
    // A module that calls no function changes no state, so it matters only if a result is needed.
    Values outputs;
    for (const DType dtype : step.output_types) {
      outputs.push_back(trace_.Deferred(dtype, [message](const Value&) -> Tensor { Refuse(message); }));
    }
    return outputs;
  }
}

std::string Interpreter::CombinerNamed(const std::string& function, DType dtype) {
  const SourcePtr source = trace_.source();
  const Values scalars = {trace_.Refused(dtype, "it only stands for an argument"),
                          trace_.Refused(dtype, "it only stands for an argument")};
  const Values results = RunFunction({&FunctionNamed(function, *source), scalars, true}, source);
  trace_.set_source(source);
  return results.size() == 1 ? CombinerOf(*results[0], scalars[0], scalars[1]) : "";
}

// XlaVariadicReduceV2 takes its inputs and then their initial values, and XlaVariadicSort its inputs and then the axis.
Values Interpreter::RunVariadic(const NodeDef& node, const Attrs& attrs, Values inputs) {
  const SourcePtr source = trace_.source();
  const bool is_sort = node.op == "XlaVariadicSort";
  const auto& name = RequiredAttr<std::string>(node, is_sort ? "comparator" : "reducer");
  const Trace::Body function = OnElements(trace_, [&](const Values& arguments) {
    Values results = RunFunction({&FunctionNamed(name, *source), arguments, true}, source);
    trace_.set_source(source);
    return results;
  });
  if (inputs.size() < 2) Refuse("it has too few inputs");
  for (Value*& input : inputs) input = trace_.Dereference(input);
  if (is_sort) {
    const std::optional<Ints> axis = inputs.back()->ConstantInts();
    if (!axis || axis->size() != 1) Refuse("its dimension must be a constant");
    return SortBy(trace_, function, {inputs.begin(), inputs.end() - 1}, axis->front());
  }
  const Values initial(inputs.begin() + std::ssize(inputs) / 2, inputs.end());
  inputs.resize(inputs.size() / 2);
  if (!std::ranges::equal(inputs, initial, {}, &Value::dtype, &Value::dtype))
    Refuse("its initial values do not fit its inputs");
  const Ints& axes = attrs.IntList("dimensions_to_reduce");
  const std::string combiner = inputs.size() == 1 ? CombinerNamed(name, inputs[0]->dtype()) : "";
  if (IsNeutral(initial[0]->constant(), combiner))
    return {ReducePlainly(trace_, inputs[0], axes, combiner, /*keeps_axes=*/false)};
  for (Value*& x : inputs) x = trace_.Append("stablehlo.merge_axes", {x}, {{"axes", axes}}, {x->dtype()})[0];
  return ReduceLastAxis(trace_, function, inputs, initial);
}

Values Interpreter::RunOp(const Step& step, const Values& inputs) {
  const NodeDef& node = *step.node;
  Values outputs;
  if (!step.defect.empty()) {
    const std::string message = absl::StrCat("node ", Quoted(node.name), ": ", step.defect);
    for (const DType dtype : step.output_types) {
      outputs.push_back(trace_.Deferred(dtype, [message](const Value&) -> Tensor { Unreadable(message); }));
    }
    Spoil(inputs, FindStatefulHandler(node.op) != nullptr, step.defect);
    return outputs;
  }

  Attrs attrs = step.op != nullptr ? step.op->Complete(node.attrs) : OpDef().Complete(node.attrs);
  if (node.op == "XlaCallModule") return RunModule(step, attrs, inputs);
  if (node.op == "XlaVariadicReduceV2" || node.op == "XlaVariadicSort") {
    const SourcePtr source = trace_.source();
    try {
      outputs = RunVariadic(node, attrs, inputs);
      if (!std::ranges::equal(outputs, step.output_types, {}, &Value::dtype))
        Refuse("its inputs do not have the types T");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      trace_.set_source(source);
      outputs.clear();
      for (const DType dtype : step.output_types) outputs.push_back(trace_.Refused(dtype, error.what()));
    }
    return outputs;
  }
  if (node.op == "XlaScatter" || node.op == "XlaReduceWindow") {
    const auto& function =
        RequiredAttr<std::string>(node, node.op == "XlaScatter" ? "update_computation" : "computation");
    attrs.Set("combiner", CombinerNamed(function, step.output_types.at(0)));
  }
  if (const StatefulHandler* handler = FindStatefulHandler(node.op)) {
    try {
      return (*handler)({program_, trace_, globals_, node, std::move(attrs), inputs, step.output_types, datasets_,
                         CallerForCurrentNode()});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      // The write cannot be tied to one resource, so nothing that follows it can be trusted.
      const bool has_unknown_target = !inputs.empty() && trace_.ResourceOf(inputs[0]) == nullptr;
      if (has_unknown_target && step.output_types.empty() && !IsTableInitializer(node.op)) {
        Refuse("node ", Quoted(node.name), " (", node.op, "): ", error.what());
      }
      for (const DType dtype : step.output_types) outputs.push_back(trace_.Refused(dtype, error.what()));
      Spoil(inputs, true, error.what());
      return outputs;
    }
  }

  Values operands = inputs;
  bool takes_resource = false;
  for (Value*& operand : operands) {
    Resource* resource = trace_.ResourceOf(operand);
    if (resource == nullptr) continue;
    operand = trace_.Read(*resource);
    takes_resource = true;
  }
  std::vector<DType> types = step.output_types;
  std::vector<DType> input_types;
  for (const Value* operand : operands) input_types.push_back(operand->dtype());
  if (step.op != nullptr && std::ranges::count(types, DType::kInvalid) > 0) {
    step.op->AddTypesOfInputs(input_types, attrs);
    types = step.op->OutputTypes(attrs);
  }
  try {
    if (step.op != nullptr) step.op->CheckInputs(input_types, attrs);
    if (DependsOnCompilation(node.op) && (running_compiled_ > 0 || AsksForCompilation(node.attrs))) {
      attrs.Set(kCompiledAttr, 1);
    }
    outputs = trace_.Append(node.op, std::move(operands), std::move(attrs), types);
  } catch (const Error& error) {
    for (const DType dtype : types) outputs.push_back(trace_.Refused(dtype, error.what()));
  }
  if (takes_resource) {
    Spoil(inputs, WritesThroughReference(node.op),
          "it is not supported, and may change a variable, table or array that is read afterwards");
  }
  return outputs;
}

Value* Interpreter::MergeIndex(const Step& merge, size_t input) {
  return trace_.Constant(Tensor::FromInts(DType::kInt32, {}, {merge.input_positions[input]}));
}

void Interpreter::RunConditional(Activation& activation, const Conditional& conditional) {
  const std::vector<Step>& steps = activation.plan->steps;
  const auto run_side = [&](size_t side) {
    RunBlock(activation, conditional.branches[side]);
    Values results;
    for (const int merge : conditional.merges) {
      results.push_back(activation[steps[merge].inputs[side]]);
      results.push_back(MergeIndex(steps[merge], side));
    }
    return results;
  };
  Value* predicate = trace_.Dereference(activation[conditional.predicate]);
  trace_.set_source(activation.SourceOf(steps[conditional.merges[0]]));
  const size_t count = conditional.branches.size();
  Values results;
  if (const std::optional<int64_t> chosen = ConstantSelector(*predicate)) {
    // An index out of range takes the last branch.
    results = run_side(std::min(static_cast<size_t>(*chosen), count - 1));
  } else if (count == 2 && predicate->dtype() != DType::kInt32) {
    results = trace_.Branches("If", predicate, count, [&](size_t i) { return run_side(1 - i); });
  } else {
    results = trace_.Branches("Case", predicate, count, run_side);
  }
  for (size_t i = 0; i < conditional.merges.size(); ++i) {
    activation.Set(steps[conditional.merges[i]], {results[2 * i], results[2 * i + 1]});
  }
}

void Interpreter::RunLoop(Activation& activation, const Loop& loop) {
  const std::vector<Step>& steps = activation.plan->steps;
  std::vector<Edge> initial;
  std::vector<Edge> next;
  for (const int merge : loop.merges) {
    initial.push_back(steps[merge].inputs[0]);
    next.push_back(steps[merge].inputs[1]);
  }
  trace_.set_source(activation.SourceOf(steps[loop.loop_cond]));
  Value* index = trace_.Refused(DType::kInt32, "the value_index of a loop's Merge is not supported");
  // A RefMerge carries the variable itself, which the body may write to, and not its value.
  const Values entering = activation.Get(initial);
  const auto is_reference = [&](size_t i) {
    return steps[loop.merges[i]].node->op == "RefMerge" && trace_.ResourceOf(entering[i]) != nullptr;
  };
  const auto carried = [&](const Values& state, size_t i) { return is_reference(i) ? entering[i] : state[i]; };
  const auto run = [&](const Block& block, const std::vector<Edge>& results, const Values& state) {
    for (size_t i = 0; i < state.size(); ++i) activation.Set(steps[loop.merges[i]], {carried(state, i), index});
    RunBlock(activation, block);
    return activation.Get(results);
  };
  const auto iterate = [&](const Values& state) {
    Values results = run(loop.body, next, state);
    for (size_t i = 0; i < state.size(); ++i) {
      if (is_reference(i) && std::exchange(results[i], state[i]) != entering[i])
        Refuse("node ", Quoted(steps[loop.merges[i]].node->name), " swaps one variable for another between iterations");
    }
    return results;
  };
  const Values results = trace_.While(
      entering, [&](const Values& state) { return run(loop.condition, {{loop.loop_cond, 0}}, state); }, iterate);
  for (const Loop::Exit& exit : loop.exits) activation.Set(steps[exit.step], {carried(results, exit.state)});
}

}  // namespace tf2onnx::tf
