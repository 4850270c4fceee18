#include "legalize/counted_loops.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "schema/profile.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

// In the inputs of a Loop and of its body, the state follows the count and the condition.
constexpr size_t kFirstState = 2;
constexpr int64_t kMostUnrolledNodes = 1000;

bool IsCounted(const Node& loop) {
  const Graph& body = loop.region(0);
  const Value* goes_on = body.outputs()[0];
  return loop.input(0) && (!loop.input(1) || loop.input(1)->ConstantScalar() == 1) &&
         (goes_on == body.inputs()[1] || goes_on->ConstantScalar() == 1);
}

bool CanUnroll(const Node& loop) {
  const std::optional<double> trips = loop.input(0)->ConstantScalar();
  const std::vector<Node*> nodes = loop.region(0).Nodes();
  const auto is_plain = [](const Node* node) {
    const auto is_list = [](const Value* output) { return output->type().is_sequence; };
    return node->regions().empty() && !IsOpaque(node->op()) && std::ranges::none_of(node->outputs(), is_list);
  };
  return trips >= 1 && *trips * static_cast<double>(nodes.size() + 1) <= kMostUnrolledNodes &&
         std::ranges::all_of(nodes, is_plain);
}

// Adds a copy of the body that reads `arguments`, and returns its results.
Values Inlined(const Graph& body, const Values& arguments, Builder& b) {
  absl::flat_hash_map<const Value*, Value*> copies;
  for (const Value* input : body.inputs()) copies[input] = arguments[input->index()];
  const auto copies_of = [&](Values values) {
    for (Value*& value : values) {
      if (const auto copy = copies.find(value); copy != copies.end()) value = copy->second;
    }
    return values;
  };
  for (const Node* node : body.Nodes()) {
    b.set_source(node->source());
    const Values outputs = b.MultiOp(node->op(), copies_of(node->inputs()), node->attrs(), node->outputs().size());
    for (const Value* output : node->outputs()) {
      Value* copy = outputs[output->index()];
      copies[output] = output->StaticDims() ? b.Assume(copy, output->shape()) : copy;
    }
  }
  return copies_of(body.outputs());
}

Values Unrolled(const Node& loop, Builder& b) {
  Values arguments = loop.inputs();
  arguments[1] = b.Scalar(DType::kBool, 1);
  const size_t state_count = arguments.size() - kFirstState;
  std::vector<Values> scans(loop.outputs().size() - state_count);
  const int64_t trips = loop.input(0)->ConstantInts().value().at(0);
  for (int64_t trip = 0; trip < trips; ++trip) {
    arguments[0] = b.Int(trip);
    const Values results = Inlined(loop.region(0), arguments, b);
    for (size_t i = 0; i < state_count; ++i) arguments[kFirstState + i] = results[1 + i];
    for (size_t i = 0; i < scans.size(); ++i) scans[i].push_back(results[1 + state_count + i]);
  }
  b.set_source(loop.source());
  Values outputs(arguments.begin() + kFirstState, arguments.end());
  for (const Values& steps : scans) outputs.push_back(b.Stack(steps, 0));
  return outputs;
}

bool KeepsShapes(const Node& loop) {
  const Values& parameters = loop.region(0).inputs();
  return std::all_of(parameters.begin() + kFirstState, parameters.end(), [&](const Value* state) {
    return state->has_rank() && !state->type().is_sequence && state->type() == loop.input(state->index())->type();
  });
}

Values AsScan(Node& loop, Builder& b) {
  Graph& old_body = loop.region(0);
  const ValuePreservingEdits edits(old_body);
  std::unique_ptr<Graph> body = b.graph().NewRegion();
  const Values initial(loop.inputs().begin() + kFirstState, loop.inputs().end());
  for (size_t i = 0; i < initial.size(); ++i) {
    old_body.inputs()[kFirstState + i]->ReplaceAllUsesWith(body->AddInput(initial[i]->type()));
  }
  old_body.inputs()[0]->ReplaceAllUsesWith(body->AddInput({DType::kInt64, Shape{}}));
  old_body.inputs()[1]->ReplaceAllUsesWith(b.Scalar(DType::kBool, 1));
  for (Node* node : old_body.Nodes()) body->MoveBefore(body->terminator(), node);
  body->SetOutputs({old_body.outputs().begin() + 1, old_body.outputs().end()});
  old_body.SetOutputs({});

  Value* trips = b.AsScalar(loop.input(0));
  Values inputs = initial;
  inputs.push_back(b.Range(0, trips));
  std::vector<Type> types;
  for (const Value* output : loop.outputs()) types.push_back(output->type());
  Node* scan = b.Opaque("Scan", inputs, {{"num_scan_inputs", 1}}, types);
  scan->AddRegion(std::move(body));
  // ONNX does not say what state a Scan of no steps gives.
  Values outputs = scan->outputs();
  for (size_t i = 0; i < initial.size(); ++i) outputs[i] = b.Where(b.Greater(trips, 0), outputs[i], initial[i]);
  return outputs;
}

}  // namespace

Values UnrolledIfShort(const Node& loop, Builder& b) {
  return IsCounted(loop) && CanUnroll(loop) ? Unrolled(loop, b) : Values{};
}

Values CountedLoop(Node& loop, Builder& b) {
  if (b.target().Has("Loop")) return {};
  const std::string_view runtime = b.target().profile().name;
  if (!IsCounted(loop)) Refuse(runtime, " has no loop that ends on a condition");
  if (CanUnroll(loop)) return Unrolled(loop, b);
  if (!b.target().Has("Scan")) return {};
  if (!KeepsShapes(loop)) Refuse(runtime, " has no loop whose state changes its shape");
  return AsScan(loop, b);
}

}  // namespace tf2onnx
