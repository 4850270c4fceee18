// Loop and If.

#include <algorithm>
#include <functional>

#include "legalize/counted_loops.h"
#include "runtimes/openvino/workarounds.h"
#include "runtimes/shared/guard_context.h"

namespace tf2onnx::openvino {
namespace {

constexpr size_t kFirstState = 2;  // Among the inputs of a Loop, and of its body.

// Without an iteration, only state that the body reads comes through. Other results are left from an earlier run.
bool NeedsAnIteration(const Value* result) {
  const Values& inputs = result->producer()->region(0).inputs();
  const size_t state = kFirstState + static_cast<size_t>(result->index());
  return !result->uses().empty() && (state >= inputs.size() || inputs[state]->uses().empty());
}

bool MayEndAtOnce(const Node& loop) { return loop.input(1) && loop.input(1)->ConstantScalar() != 1; }

bool MayHaveNoTrips(const Node& loop) {
  const std::optional<Shape> trips = loop.input(0) ? loop.input(0)->Elements() : Shape{1};
  return !trips || MayBeZero(trips->at(0));
}

// Whether a count is 0 only if a tensor is empty.
bool IsMadeOfSizes(const Dim& count) {
  const auto is_size = [](const std::shared_ptr<const DimAtom>& atom) {
    return atom->kind != DimAtom::Kind::kInteger && atom->kind != DimAtom::Kind::kFloorDiv &&
           std::ranges::all_of(atom->operands, IsMadeOfSizes);
  };
  return count.constant_term() >= 0 && std::ranges::all_of(count.terms(), [&](const DimTerm& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, is_size);
         });
}

bool MayBeIdleOnAnyInput(const Node& loop) {
  if (MayEndAtOnce(loop)) return true;
  if (!MayHaveNoTrips(loop)) return false;
  const std::optional<Shape> trips = loop.input(0)->Elements();
  return !trips || !IsMadeOfSizes(trips->at(0));
}

// No Reshape can give an empty stack its sizes back, because OpenVINO rewrites one of them to -1.
bool IsStackOfDynamicSteps(const Value* result) {
  if (result->uses().empty() || result->producer()->input(kFirstState + result->index())) return false;
  return !result->has_rank() ||
         !std::all_of(result->shape().begin() + 1, result->shape().end(), std::mem_fn(&Dim::is_static));
}

Value* Iterates(const Node& loop, Builder& b) {
  Value* has_trips = MayHaveNoTrips(loop) ? b.Greater(b.AsScalar(loop.input(0)), 0) : nullptr;
  if (!MayEndAtOnce(loop)) return has_trips;
  return has_trips ? b.And(b.AsScalar(loop.input(1)), has_trips) : b.AsScalar(loop.input(1));
}

Values RepairIdleLoop(Node& loop, Builder& before) {
  if (!MayEndAtOnce(loop) && !MayHaveNoTrips(loop)) return {};
  for (Value* result : loop.outputs()) {
    if (!NeedsAnIteration(result)) continue;
    if (Value* initial = loop.input(kFirstState + result->index())) {
      GuardContext(before.target()).Repair(result, result->type().shape, [&](Builder& b) {
        return b.If(
            Iterates(loop, b), [&](Builder&) { return Values{result}; }, [&](Builder&) { return Values{initial}; })[0];
      });
      continue;
    }
    Ints axes;
    Shape stale = result->shape();
    for (int64_t axis = 0; axis < result->rank(); ++axis) {
      if (axis > 0 && stale[axis].is_static()) continue;
      axes.push_back(axis);
      stale[axis] = Dim::Unknown();
    }
    GuardContext(before.target()).Repair(result, stale, [&](Builder& b) {
      Value* starts = b.Vector(Ints(axes.size(), 0));
      Value* ends = b.Where(Iterates(loop, b), b.Vector(Ints(axes.size(), INT32_MAX)), starts);
      return b.Op("Slice", {result, starts, ends, b.Vector(axes)});
    });
  }
  return {};
}

bool GivesConstantIntegers(const Node& loop) {
  const auto is_fixed = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
  const auto is_read_integer = [](const Value* x) { return IsInteger(x->dtype()) && !x->uses().empty(); };
  return std::ranges::any_of(loop.outputs(), is_read_integer) && std::ranges::all_of(loop.inputs(), is_fixed) &&
         CapturedValues(loop).empty();
}

// Unlike a rule, this goes on to fold the nodes that read the results.
void FoldConstantLoops(Graph& graph, PassContext& context) {
  PatternSet rules;
  rules.Add("Loop",
            [](Node& loop, Builder& b) { return GivesConstantIntegers(loop) ? UnrolledIfShort(loop, b) : Values{}; });
  ApplyPatterns(graph, rules, context.target);
}

bool IsReturnedAndCaptured(const Value* x) {
  const auto is_nested = [&](const Use& use) { return use.user->graph() != x->graph(); };
  const auto returns = [&](const Use& use) { return use.user == x->graph()->terminator(); };
  return x->producer() && std::ranges::any_of(x->uses(), is_nested) && std::ranges::any_of(x->uses(), returns);
}

void CopyCapturedResults(Graph& graph, PassContext& context) {
  for (const Node* node : graph.Nodes()) {
    for (const auto& region : node->regions()) CopyCapturedResults(*region, context);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* result = graph.outputs()[i];
    if (result->graph() != &graph || !IsReturnedAndCaptured(result)) continue;
    Builder b(graph, context.target, result->producer()->source());
    graph.terminator()->SetInput(i, b.Opaque("Identity", {result}, {}, {result->type()})->output());
  }
}

}  // namespace

std::string UnsupportedControlFlow(const Node& node) {
  if (node.Is("Loop") && MayBeIdleOnAnyInput(node) && std::ranges::any_of(node.outputs(), IsStackOfDynamicSteps)) {
    return "a stack of dynamic shapes that may stay empty";
  }
  // Their result, or a later one, can be read in the wrong layout.
  const auto is_alike = [](const Value* x, const Value* y) { return x->type() == y->type(); };
  const bool differ =
      node.Is("If") && !std::ranges::equal(node.region(0).outputs(), node.region(1).outputs(), is_alike);
  return differ ? "branches that give different shapes" : "";
}

std::string MiscomputedControlFlow(const Node& node) {
  if (node.Is("If") && std::ranges::any_of(CapturedValues(node), IsReturnedAndCaptured)) {
    return "a branch that reads an output";
  }
  const bool is_stale =
      node.Is("Loop") && MayBeIdleOnAnyInput(node) && std::ranges::any_of(node.outputs(), NeedsAnIteration);
  return is_stale ? "no iteration" : "";
}

std::vector<Workaround> ControlFlowWorkarounds() {
  using enum Workaround::Stage;
  return {{.id = "openvino/constant-loop",
           .versions = kVersion,
           .fault = "A model does not load if a size follows from a Loop that reads only constants",
           .remedy = "The loop is unrolled",
           .pass = FoldConstantLoops,
           .stage = kBeforeLegalizing},
          {.id = "openvino/idle-loop",
           .versions = kVersion,
           .fault = "A Loop with 0 iterations gives the scan outputs and the unread state of an earlier run",
           .remedy = "A Slice that empties the former, and an If that picks the initial state",
           .ops = {"Loop"},
           .rule = RepairIdleLoop,
           .stage = kAfterLegalizing},
          {.id = "openvino/captured-output",
           .versions = kVersion,
           .fault = "A branch that reads an output of the graph around it takes that for a result of its own",
           .remedy = "An Identity before the output",
           .pass = CopyCapturedResults,
           .stage = kAfterLegalizing}};
}

}  // namespace tf2onnx::openvino
