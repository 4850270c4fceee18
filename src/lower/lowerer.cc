#include "lower/lowerer.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "lower/shared/complex.h"
#include "lower/text/deferred.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// The nodes at fault are already pending, so the If or While around them is not blamed.
class RegionFailed : public Error {
 public:
  RegionFailed() : Error(ErrorKind::kUnsupported, "a node inside it failed") {}
};

bool IsHandle(DType dtype) { return dtype == DType::kResource || dtype == DType::kVariant || dtype == DType::kInvalid; }

bool AnyComplex(const Values& values) {
  return std::ranges::any_of(values, [](const Value* value) { return value && IsComplex(value->dtype()); });
}

void RefuseComplexBoundary(const Graph& model) {
  std::vector<std::string> names;
  for (const Value* input : model.inputs()) {
    if (IsComplex(input->dtype())) names.push_back(input->name());
  }
  for (size_t i = 0; i < model.outputs().size(); ++i) {
    if (IsComplex(model.outputs()[i]->dtype())) names.push_back(model.output_names().at(i));
  }
  if (names.empty()) return;
  Refuse("runtimes take no complex inputs or outputs, as ", QuotedList(names),
         " would be; --complex-as-pairs makes them floats with a last axis of 2: real, then imaginary");
}

Value* AddModelInput(const Value& input, Builder& b) {
  if (IsHandle(input.dtype()))
    Refuse("input ", Quoted(input.name()), " has type ", input.dtype(), ", which ONNX lacks");
  if (!IsComplex(input.dtype())) return b.graph().AddInput(input.type(), input.name());
  Type type = {PartType(input.dtype()), input.type().shape};
  if (type.shape) type.shape->emplace_back(2);
  return MakeComplex(b, Deinterleave(b, b.graph().AddInput(type, input.name())));
}

Value* AsModelOutput(Value* value, const std::string& name, Builder& b) {
  if (IsHandle(value->dtype())) Refuse("output ", Quoted(name), " has type ", value->dtype(), ", which ONNX lacks");
  return IsComplex(value->dtype()) ? Interleave(b, ComplexParts(b, value)) : value;
}

Values KeepAsCustomOp(const Node& node, std::string_view domain, const Values& inputs, Builder& b) {
  Attrs attrs;
  for (const auto& [name, attr] : node.attrs()) {
    const bool has_onnx_form = !attr.GetIf<PartialShape>() && !attr.GetIf<std::vector<PartialShape>>() &&
                               !attr.GetIf<DType>() && !attr.GetIf<std::vector<DType>>();
    if (has_onnx_form && !name.starts_with('_')) attrs.Set(name, attr);
  }
  std::vector<Type> types;
  for (const Value* output : node.outputs()) {
    // TensorFlow's table knows nothing of a user's own op, whose one type attribute is all there is to go by.
    const bool is_typed = output->dtype() != DType::kInvalid;
    if (!is_typed && !node.attrs().Has("T")) Refuse("the types of its outputs are unknown, as it has no attribute 'T'");
    types.push_back({is_typed ? output->dtype() : node.attrs().DataType("T")});
  }
  return b.Opaque(absl::StrCat(domain, ".", node.op()), inputs, attrs, types)->outputs();
}

// A loop's condition is computed in other places and iterations, or not at all.
bool RunsAsInTensorFlow(const Graph& region) {
  const Node& owner = *region.owner();
  return owner.Is("If") || owner.Is("Case") || (owner.Is("While") && &region == &owner.region(1));
}

void CheckResults(const Node& node, const Values& results) {
  for (const Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    const Value* result = output->index() < std::ssize(results) ? results[output->index()] : nullptr;
    if (result == nullptr) Refuse("its output ", output->index(), " is not supported");
    if (!IsHandle(output->dtype()) && !IsHandle(result->dtype()) && !result->type().is_sequence &&
        result->dtype() != output->dtype()) {
      Refuse("output ", output->index(), " is declared as ", output->dtype(), ", but computes ", result->dtype());
    }
  }
}

}  // namespace

std::unique_ptr<Graph> Lowerer::LowerModel(const Graph& model) {
  auto graph = std::make_unique<Graph>(Dialect::kOnnx);
  tracks_provenance_ = model.provenance() != nullptr;
  if (tracks_provenance_) graph->TrackProvenance();
  Builder b(*graph, target_);
  lowered_.assign(model.NextValueId(), nullptr);

  Values inputs;
  for (const Value* input : model.inputs()) inputs.push_back(AddModelInput(*input, b));
  Values outputs = LowerGraph(model, b, inputs);
  for (const NodeFailure& failure : pending_) diagnostics_.Fail(failure);

  std::vector<std::string> names = model.output_names();
  if (std::ranges::count(outputs, nullptr) == 0) {
    if (!options_.complex_as_pairs) RefuseComplexBoundary(model);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = AsModelOutput(outputs[i], names.at(i), b);
  } else {
    outputs.clear();
    names.clear();
    for (const Node* node : model.Nodes()) {
      if (node->outputs().empty() || lowered_[node->output()->id()] != nullptr) continue;
      for (const Value* input : node->inputs()) {
        Value* reached = input ? lowered_[input->id()] : nullptr;
        if (reached == nullptr || reached->producer() == nullptr || IsOpaque(reached->producer()->op())) continue;
        outputs.push_back(reached);
        names.push_back(absl::StrCat("reached_", names.size()));
      }
    }
  }
  graph->SetOutputs(outputs);
  graph->set_output_names(names);
  FinishRewrite(*graph);
  if (options_.repeats_grappler) RewriteAsGrappler(*graph, std::move(origins_), target_);
  ExpandDeferredTextOps(*graph, target_);
  return graph;
}

Values Lowerer::LowerGraph(const Graph& graph, Builder& b, const Values& arguments) {
  if (arguments.size() != graph.inputs().size()) {
    Refuse("a function takes ", Count(std::ssize(graph.inputs()), "argument"), ", but is given ", arguments.size());
  }
  for (const Value* input : graph.inputs()) lowered_[input->id()] = arguments[input->index()];

  const size_t earlier_failures = pending_.size();
  const SourcePtr outer_source = b.source();
  for (const Node* node : graph.Nodes()) LowerNode(*node, b);
  b.set_source(outer_source);

  Values outputs;
  for (const Value* output : graph.outputs()) outputs.push_back(Lowered(output, b));
  if (std::ranges::count(outputs, nullptr) == 0) pending_.resize(earlier_failures);
  return outputs;
}

Values Lowerer::LowerRegion(const Graph& region, Builder& b, const Values& arguments) {
  const absl::Cleanup restore = [this, outer = tracks_provenance_] { tracks_provenance_ = outer; };
  tracks_provenance_ = tracks_provenance_ && RunsAsInTensorFlow(region);
  Values outputs = LowerGraph(region, b, arguments);
  if (std::ranges::count(outputs, nullptr) > 0) throw RegionFailed();
  return outputs;
}

void Lowerer::LowerNode(const Node& node, Builder& b) {
  for (const Value* output : node.outputs()) lowered_[output->id()] = nullptr;
  Values inputs;
  for (const Value* input : node.inputs()) {
    inputs.push_back(input ? Lowered(input, b) : nullptr);
    if (input != nullptr && inputs.back() == nullptr) {
      CheckSupported(node);
      return;
    }
  }

  b.set_source(node.source());
  const size_t earlier_failures = pending_.size();
  const size_t first_new_node = b.graph().NextNodeId();
  Values results;
  try {
    if (const auto custom = options_.custom_ops.find(node.op()); custom != options_.custom_ops.end()) {
      results = KeepAsCustomOp(node, custom->second, inputs, b);
    } else {
      OpContext op(*this, b, node, inputs);
      results = RunHandler(op);
    }
    CheckResults(node, results);
    if (node.regions().empty()) origins_.Record(node, b.graph(), first_new_node);
    pending_.resize(earlier_failures);
  } catch (const RegionFailed&) {
    return;
  } catch (const Error& error) {
    NodeFailure failure = FailureOf(node.source(), error, inputs);
    if (!options_.keep_failed_nodes || !node.regions().empty()) {
      pending_.push_back(std::move(failure));
      return;
    }
    diagnostics_.Fail(std::move(failure));
    results = KeepAsCustomOp(node, kDefaultCustomDomain, inputs, b);
  }
  for (size_t i = 0; i < std::min(results.size(), node.outputs().size()); ++i)
    lowered_[node.output(i)->id()] = results[i];
  if (tracks_provenance_) RememberTensors(node, b.graph());
}

void Lowerer::RememberTensors(const Node& node, const Graph& graph) const {
  for (const Value* output : node.outputs()) {
    const Value* result = lowered_[output->id()];
    // A body may yet be discarded, and with it the reasons why a result equals a value from outside.
    if (output->uses().empty() || result == nullptr || result->graph() != &graph) continue;
    if (result->dtype() != output->dtype() || IsHandle(result->dtype()) || result->type().is_sequence) continue;
    for (const HeldTensor& held : node.graph()->provenance()->TensorsOf(*output))
      graph.provenance()->Add(*result, held);
  }
}

Values Lowerer::RunHandler(OpContext& op) const {
  bool is_complex = AnyComplex(op.inputs());
  for (size_t i = 0; i < op.output_count(); ++i) is_complex |= IsComplex(op.OutputType(i));
  try {
    return registry_.Find(op.name(), target_.opset(), is_complex).handler(op);
  } catch (const std::logic_error& error) {
    // What checked containers throw when a list in the model is shorter than the op requires.
    Refuse("its inputs or attributes are malformed (", error.what(), ")");
  }
}

// Behind a failed node nothing is known of the inputs, but a missing handler can still be reported.
void Lowerer::CheckSupported(const Node& node) {
  try {
    if (!options_.custom_ops.contains(node.op())) {
      registry_.Find(node.op(), target_.opset(), AnyComplex(node.inputs()) || AnyComplex(node.outputs()));
    }
  } catch (const Error& error) {
    pending_.push_back(FailureOf(node.source(), error, node.inputs()));
  }
  for (const auto& region : node.regions()) {
    for (const Node* inner : region->Nodes()) CheckSupported(*inner);
  }
}

Value* Lowerer::Lowered(const Value* value, Builder& b) {
  Value*& lowered = lowered_[value->id()];
  if (lowered == nullptr && value->constant() != nullptr) {
    lowered = b.Constant(*value->constant());
    if (lowered->name().empty()) lowered->set_name(value->name());
  }
  return lowered;
}

}  // namespace tf2onnx
