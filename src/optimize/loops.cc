#include "optimize/loops.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "optimize/region_nodes.h"
#include "optimize/scans.h"
#include "rewrite/patterns.h"

namespace tf2onnx {
namespace {

bool IsOutside(const Value* value, const Graph& region) { return !value || !region.Encloses(value->graph()); }

Values Kept(const Values& values, size_t first, const std::vector<bool>& kept) {
  Values result;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i < first || kept[i - first]) result.push_back(values[i]);
  }
  return result;
}

bool SimplifyIf(Node& node) {
  if (const std::optional<double> condition = node.input(0)->ConstantScalar()) {
    const Graph& taken = node.region(*condition != 0 ? 0 : 1);
    for (Node* inner : taken.Nodes()) node.graph()->MoveBefore(&node, inner);
    ReplaceNode(node, Values(taken.outputs()), node.graph()->NextValueId());
    return true;
  }
  std::vector<bool> kept;
  for (Value* output : node.outputs()) {
    Value* result = node.region(0).outputs()[output->index()];
    if (result == node.region(1).outputs()[output->index()]) output->ReplaceAllUsesWith(result);
    kept.push_back(!output->uses().empty());
  }
  if (std::ranges::count(kept, false) == 0) return false;
  const ValuePreservingEdits edits(*node.graph());
  for (const auto& region : node.regions()) region->SetOutputs(Kept(region->outputs(), 0, kept));
  WithOtherOutputs(node, Values(node.inputs()), kept);
  return true;
}

// Reads state that never changes from outside the loop, which leaves it dead.
void BypassUnchangedState(const Node& loop) {
  const Graph& body = loop.region(0);
  for (size_t i = 0; i < StateCount(loop); ++i) {
    Value* initial = loop.input(kFirstStateInput + i);
    Value* state = body.inputs()[kFirstStateInput + i];
    const Value* next = body.outputs()[kFirstStateOutput + i];
    if (next != state && next != initial) continue;
    state->ReplaceAllUsesWith(initial);
    loop.output(i)->ReplaceAllUsesWith(initial);
  }
}

// A loop that stacks row i of x in step i, for all of its rows, gives x. This remains of a map_fn over encoded images.
void BypassCopiedRows(const Node& loop) {
  const Graph& body = loop.region(0);
  const std::optional<Shape> trips = RunsAllTrips(loop) ? loop.input(0)->Elements() : std::nullopt;
  for (size_t i = StateCount(loop); trips && i < loop.outputs().size(); ++i) {
    const Node* gather = body.outputs()[kFirstStateOutput + i]->ProducerIf("Gather");
    if (gather == nullptr || gather->attrs().Int("axis", 0) != 0) continue;
    Value* x = gather->input(0);
    const Value* row = gather->input(1);
    if (const Node* cast = row->ProducerIf("Cast")) row = cast->input(0);
    if (row == body.inputs()[0] && IsOutside(x, body) && x->has_rank() && x->dim(0) == trips->at(0)) {
      loop.output(i)->ReplaceAllUsesWith(x);
    }
  }
}

// The outputs that are used, and the state that they or the condition depend on.
std::vector<bool> LiveOutputs(const Node& loop) {
  const Graph& body = loop.region(0);
  std::vector<bool> live(loop.outputs().size());
  Values pending = {body.outputs()[0]};
  const auto revive = [&](size_t index) {
    if (!live[index]) pending.push_back(body.outputs()[kFirstStateOutput + index]);
    live[index] = true;
  };
  for (const Value* output : loop.outputs()) {
    if (!output->uses().empty()) revive(output->index());
  }
  absl::flat_hash_set<const Node*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (IsOutside(value, body)) continue;
    const Node* node = value->producer();
    if (node == nullptr) {
      if (const auto index = static_cast<size_t>(value->index()); index >= kFirstStateInput)
        revive(index - kFirstStateInput);
    } else if (seen.insert(node).second) {
      pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
      if (node->regions().empty()) continue;
      for (Value* captured : CapturedValues(*node)) pending.push_back(captured);
    }
  }
  return live;
}

bool RemoveDeadOutputs(Node& loop) {
  const std::vector<bool> live = LiveOutputs(loop);
  if (std::ranges::count(live, false) == 0) return false;
  Graph& body = loop.region(0);
  const ValuePreservingEdits edits(body);
  body.SetOutputs(Kept(body.outputs(), kFirstStateOutput, live));
  RemoveDeadNodes(body);
  for (size_t i = StateCount(loop); i-- > 0;) {
    if (!live[i]) body.RemoveInput(kFirstStateInput + i);
  }
  WithOtherOutputs(loop, Kept(loop.inputs(), kFirstStateInput, live), live);
  return true;
}

bool AlwaysRuns(const Node& loop) {
  if (loop.input(1) && loop.input(1)->ConstantScalar() != 1) return false;
  if (!loop.input(0)) return true;
  const std::optional<Shape> trips = loop.input(0)->Elements();
  return trips && trips->at(0).IsAtLeast(1);
}

bool BroadcastsSurely(const Node& node) {
  const Value* result = node.output();
  if (!result->has_rank()) return false;
  for (const Value* input : node.inputs()) {
    if (!input->has_rank()) return false;
    for (int64_t back = 1; back <= input->rank(); ++back) {
      if (input->dim(-back) != 1 && input->dim(-back) != result->dim(-back)) return false;
    }
  }
  return true;
}

// Outside the loop a node runs even where the body would not, as x[0] must not for an empty x.
bool CannotFail(const Node& node) {
  if (node.Is("Identity")) return false;  // It holds a fact that may be true only inside.
  if (node.Is("Shape") || node.Is("Size")) return true;
  const Value* x = node.input(0);
  if (!x || !x->has_rank() || x->dtype() == DType::kString) return false;
  if (IsUnaryElementwise(node.op()) || node.Is("Transpose")) return true;
  if (IsBroadcasting(node.op()))
    return (IsFloat(x->dtype()) || (!node.Is("Div") && !node.Is("Mod"))) && BroadcastsSurely(node);
  const auto is_constant = [](const Value* input) { return !input || input->constant(); };
  const bool has_constant_operands = std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_constant);
  if (node.Is("Unsqueeze") || node.Is("Slice")) return has_constant_operands;
  if (node.Is("MatMul"))
    return x->rank() >= 2 && node.input(1)->has_rank() && node.input(1)->rank() == 2 &&
           x->dim(-1) == node.input(1)->dim(0);
  if (node.Is("ConstantOfShape")) {
    const std::optional<Shape> dims = x->Elements();
    return dims && std::ranges::all_of(*dims, [](const Dim& dim) { return dim.IsAtLeast(0); });
  }
  if (node.Is("Gather")) {
    const std::optional<Ints> indices = node.input(1)->ConstantInts();
    const Dim& size = x->dim(node.attrs().Int("axis", 0));
    return indices && size.is_static() &&
           std::ranges::all_of(*indices, [&](int64_t index) { return index >= -size.value() && index < size.value(); });
  }
  // Inference has checked these, if it knows every shape.
  const auto is_static = [](const Value* input) { return input->StaticDims().has_value(); };
  if (node.Is("Concat")) return std::ranges::all_of(node.inputs(), is_static);
  return (node.Is("Reshape") || node.Is("Squeeze") || node.Is("Split")) && is_static(x) && has_constant_operands;
}

bool HoistInvariants(Node& loop) {
  const Graph& body = loop.region(0);
  const bool always_runs = AlwaysRuns(loop);
  bool changed = false;
  for (Node* node : body.Nodes()) {
    if (!node->regions().empty() || IsOpaque(node->op()) || IsRandom(node->op())) continue;
    if (!std::ranges::all_of(node->inputs(), [&](const Value* input) { return IsOutside(input, body); })) continue;
    if (!always_runs && !CannotFail(*node)) continue;
    loop.graph()->MoveBefore(&loop, node);
    changed = true;
  }
  return changed;
}

bool IsSmallConstant(const Value* x) {
  constexpr int64_t kMostElements = 4096;
  return x->constant() != nullptr && x->constant()->size() <= kMostElements;
}

// The state after one more step, or nothing if some node does not fold.
std::optional<Values> FoldStep(Builder& b, const Graph& body, const Values& arguments) {
  absl::flat_hash_map<const Value*, Value*> folded;
  for (Value* input : body.inputs()) folded[input] = arguments[input->index()];
  const auto substituted = [&](Values values) {
    for (Value*& x : values) x = folded.contains(x) ? folded[x] : x;
    return values;
  };
  for (const Node* node : body.Nodes()) {
    if (!node->regions().empty() || IsOpaque(node->op())) return std::nullopt;
    Values results;
    try {
      results = b.MultiOp(node->op(), substituted(node->inputs()), node->attrs(), node->outputs().size());
    } catch (const Error&) {
      return std::nullopt;  // The step fails if it is ever run, and the loop may lie in a branch.
    }
    if (!std::ranges::all_of(results, IsSmallConstant)) return std::nullopt;
    for (Value* output : node->outputs()) folded[output] = results[output->index()];
  }
  return substituted({body.outputs().begin() + kFirstStateOutput, body.outputs().end()});
}

// Runs a short loop over constants, such as the rounds in which JAX makes random numbers from a fixed key.
bool FoldLoop(Node& loop, const Target& target) {
  constexpr double kMostFolds = 4096;
  const Graph& body = loop.region(0);
  if (!RunsAllTrips(loop) || loop.outputs().size() != StateCount(loop)) return false;
  Values state(loop.inputs().begin() + kFirstStateInput, loop.inputs().end());
  const double trips = loop.input(0)->ConstantScalar().value_or(0);
  if (trips < 1 || !std::ranges::all_of(state, IsSmallConstant) || !CapturedValues(loop).empty() ||
      trips * static_cast<double>(body.Nodes().size() + 1) > kMostFolds) {
    return false;
  }
  Builder b(loop, target);
  for (int64_t step = 0; step < static_cast<int64_t>(trips); ++step) {
    state.insert(state.begin(), {b.Int(step), b.Scalar(DType::kBool, 1)});
    std::optional<Values> next = FoldStep(b, body, state);
    if (!next) return false;
    state = std::move(*next);
  }
  ReplaceNode(loop, state, body.NextValueId());
  return true;
}

bool SimplifyLoop(Node& loop, const Target& target) {
  BypassUnchangedState(loop);
  BypassCopiedRows(loop);
  const bool has_changed_reads = ReadRowsByStep(loop, target);
  const bool has_hoisted = HoistInvariants(loop);
  return RemoveDeadOutputs(loop) || StackWrittenRows(loop, target) || has_changed_reads || has_hoisted ||
         FoldLoop(loop, target);
}

}  // namespace

void OptimizeLoops(Graph& graph, PassContext& context) {
  for (bool changed = true; changed;) {
    changed = false;
    // Later and inner nodes go first, so that what they release counts for the others.
    std::vector<Node*> nodes = graph.NodesWithRegions();
    std::erase_if(nodes, [](const Node* node) { return !node->Is("If") && !node->Is("Loop"); });
    if (nodes.empty()) return;
    RemoveDeadNodes(graph);
    std::ranges::reverse(nodes);
    for (Node* node : nodes) {
      if (!node->is_erased()) changed |= node->Is("If") ? SimplifyIf(*node) : SimplifyLoop(*node, context.target);
      FinishRewrite(graph);
    }
    if (changed) ApplyPatterns(graph, {}, context.target);
  }
}

}  // namespace tf2onnx
