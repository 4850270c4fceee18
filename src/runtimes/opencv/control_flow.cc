// Loop and If.

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "ir/onnx_ops.h"
#include "runtimes/opencv/support.h"
#include "runtimes/opencv/workarounds.h"

namespace tf2onnx::opencv {
namespace {

using enum Workaround::Stage;

constexpr size_t kFirstState = 2;  // Among the inputs of a Loop.

Values MakeCounterScalar(Node& loop, Builder& b) {
  ReadAsScalar(loop.region(0).inputs()[0], b.target());
  return {};
}

// Null if the first trip is certain.
Value* TakesFirstTrip(const Node& loop, Builder& b) {
  Value* starts = loop.input(1) ? b.AsScalar(loop.input(1)) : b.Scalar(DType::kBool, 1);
  const std::optional<Shape> trips = loop.input(0) ? loop.input(0)->Elements() : Shape{1};
  const bool is_input_size = trips && AsAtom(trips->at(0)) && AsAtom(trips->at(0))->kind == DimAtom::Kind::kSize &&
                             !MayVanish(trips->at(0), loop);
  if (!is_input_size && !(trips && trips->at(0).IsAtLeast(1)))
    starts = b.And(starts, b.Greater(b.AsScalar(loop.input(0)), 0));
  return starts->ConstantScalar() == 1 ? nullptr : starts;
}

// The initial state, and an empty tensor for each stacked output.
Values ResultsWithoutTrips(const Node& loop, Builder& b) {
  Values results(loop.inputs().begin() + kFirstState, loop.inputs().end());
  for (size_t i = results.size(); i < loop.outputs().size(); ++i) {
    Ints dims;
    for (const Dim& size : loop.output(i)->type().shape.value_or(Shape{0}))
      dims.push_back(size.is_static() && !dims.empty() ? size.value() : 0);
    const Type type = {loop.output(i)->dtype(), ToShape(dims)};
    const Tensor zero = Tensor::FromInts(IsFloat(type.dtype) ? DType::kFloat32 : type.dtype, {1}, Ints{0});
    Value* empty =
        b.Opaque("ConstantOfShape", {b.Vector(dims)}, {{"value", zero}}, {{zero.dtype(), type.shape}})->output();
    results.push_back(zero.dtype() == type.dtype ? empty
                                                 : b.Opaque("Cast", {empty}, {{"to", type.dtype}}, {type})->output());
  }
  return results;
}

void SkipLoopsWithoutTrips(Graph& graph, PassContext& context) {
  for (Node* loop : graph.NodesWithRegions()) {
    if (!loop->Is("Loop")) continue;
    Builder b(*loop->next(), context.target);
    b.set_source(loop->source());
    Value* starts = TakesFirstTrip(*loop, b);
    if (starts == nullptr) continue;
    std::vector<std::vector<Use>> uses;
    for (const Value* output : loop->outputs()) uses.push_back(output->uses());
    const auto run = [&](Builder& branch) {
      branch.graph().MoveBefore(branch.graph().terminator(), loop);
      return loop->outputs();
    };
    const Values results = b.If(starts, run, [&](Builder& branch) { return ResultsWithoutTrips(*loop, branch); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (!starts->constant()) results[i]->set_type(loop->output(i)->type());
      for (const Use& use : uses[i]) use.user->SetInput(use.index, results[i]);
    }
  }
}

// Picks each constant result from a list of one, by an index that is 0 or -1 but known only at run time.
void CopyConstantResults(Graph& region, Value* condition, size_t first_result, const Target& target) {
  Builder b(region, target, region.owner()->source());
  for (size_t i = first_result; i < region.outputs().size(); ++i) {
    Value* result = region.outputs()[i];
    const std::optional<Ints> dims = result->StaticDims();
    if (!IsFoldedOnLoad(result) || (dims && Contains(*dims, 0))) continue;
    Value* index =
        b.Opaque("Reshape", {b.Neg(b.Int64(condition)), b.Vector(Ints{})}, {}, {{DType::kInt64, Shape{}}})->output();
    const Node* copy = b.Opaque("Gather", {b.Unsqueeze(result, {0}), index}, {{"axis", 0}}, {result->type()});
    region.terminator()->SetInput(i, copy->output());
  }
}

Values CopyConstantsOfRegions(Node& node, Builder& b) {
  if (node.Is("Loop")) {
    CopyConstantResults(node.region(0), node.region(0).inputs()[1], 1, b.target());
  } else {
    for (const auto& branch : node.regions()) CopyConstantResults(*branch, node.input(0), 0, b.target());
  }
  return {};
}

Values UnblockResults(Node& node, Builder& outside) {
  const auto takes_images = [](const Node* inner) { return HasTrait(*inner, OpTrait::kImage); };
  for (const auto& region : node.regions()) {
    if (std::ranges::none_of(region->Nodes(), takes_images)) continue;
    Builder b(*region, outside.target(), node.source());
    for (size_t i = 0; i < region->outputs().size(); ++i) {
      Value* result = region->outputs()[i];
      if (result->dtype() != DType::kFloat32 || !result->has_rank() || result->rank() < 3) continue;
      region->terminator()->SetInput(i,
                                     b.Opaque("Reshape", {result, b.ShapeOf(result)}, {}, {result->type()})->output());
    }
  }
  return {};
}

// OpenCV merges equal nodes, so each copy is made from the one before. They all come before any Loop that overwrites
// one.
Value* DistinctCopy(Value* x, Graph& graph, const Target& target) {
  const auto is_copy = [&](const Use& use) { return use.user->Is("Identity") && use.user->graph() == &graph; };
  Node* position = x->producer() != nullptr && x->graph() == &graph ? x->producer()->next() : graph.first();
  for (auto use = std::ranges::find_if(x->uses(), is_copy); use != x->uses().end();) {
    Node* copy = use->user;
    if (copy != position) graph.MoveBefore(position, copy);
    position = copy->next();
    x = copy->output();
    use = std::ranges::find_if(x->uses(), is_copy);
  }
  Builder b(*position, target);
  if (x->producer() != nullptr) b.set_source(x->producer()->source());
  return IdentityOf(x, b);
}

Values CopyInitialState(Node& loop, Builder& b) {
  for (size_t i = 0; i < loop.inputs().size(); ++i) {
    Value* x = loop.input(i);
    if (x == nullptr || x->constant() || (i < kFirstState && x->producer())) continue;
    loop.SetInput(i, DistinctCopy(x, *loop.graph(), b.target()));
  }
  return {};
}

bool IsWithin(const Graph* graph, const Graph& region) {
  while (graph != nullptr && graph != &region) graph = graph->parent();
  return graph != nullptr;
}

bool IsOuter(const Value* x, const Graph& region) {
  return x != nullptr && x->constant() == nullptr && !IsWithin(x->graph(), region);
}

// The nodes of a region and of those inside it, with their terminators.
std::vector<Node*> ReadersWithin(const Graph& region) {
  std::vector<Node*> readers = region.NodesWithRegions();
  for (const Node* node : region.NodesWithRegions()) {
    for (const auto& inner : node->regions()) readers.push_back(inner->terminator());
  }
  readers.push_back(region.terminator());
  return readers;
}

// OpenCV keeps an outer value through all the trips only if a node of the body itself reads it.
Values ReadOuterValuesInBody(Node& loop, Builder& b) {
  Graph& body = loop.region(0);
  absl::flat_hash_map<const Value*, Value*> copies;
  for (Node* reader : ReadersWithin(body)) {
    for (size_t i = 0; reader->graph() != &body && i < reader->inputs().size(); ++i) {
      Value* x = reader->input(i);
      if (!IsOuter(x, body)) continue;
      Value*& copy = copies[x];
      if (copy == nullptr) copy = DistinctCopy(x, body, b.target());
      reader->SetInput(i, copy);
    }
  }
  return {};
}

// OpenCV takes a value for unshared if only one node of its own graph reads it. That overlooks the graph's outputs, and
// the nodes of branches and loops.
void CopyIfOverlooked(Value* x, Graph& graph, const Target& target) {
  std::vector<Use> overlooked = x->uses();
  const auto is_seen = [&](const Use& use) { return use.user->graph() == &graph && use.user != graph.terminator(); };
  if (std::erase_if(overlooked, is_seen) == 0 || overlooked.empty()) return;
  Value* copy = DistinctCopy(x, graph, target);
  for (const Use& use : overlooked) use.user->SetInput(use.index, copy);
}

void CopyOverlookedValues(Graph& graph, const Target& target) {
  // An input is never fused, but its copy in a branch must not equal one outside.
  const auto is_copy = [&](const Use& use) { return use.user->Is("Identity") && use.user->graph() == &graph; };
  for (Value* input : graph.inputs()) {
    if (std::ranges::any_of(input->uses(), is_copy)) CopyIfOverlooked(input, graph, target);
  }
  for (const Node* node : graph.Nodes()) {
    for (const auto& region : node->regions()) CopyOverlookedValues(*region, target);
    for (Value* output : node->outputs()) CopyIfOverlooked(output, graph, target);
  }
}

// The outer values that only the first branch of an If still needs.
Values LastReadInFirstBranch(const Node& node) {
  const auto comes_later = [&](const Use& use) {
    const Node* reader = use.user;
    if (reader->graph() != node.graph()) return IsWithin(reader->graph(), node.region(1));
    return reader == node.graph()->terminator() || node.IsBefore(*reader);
  };
  Values values;
  absl::flat_hash_set<const Value*> seen;
  for (const Node* reader : ReadersWithin(node.region(0))) {
    for (Value* x : reader->inputs()) {
      if (!IsOuter(x, node.region(0)) || (x->producer() == nullptr && x->graph()->parent() == nullptr)) continue;
      if (seen.insert(x).second && std::ranges::none_of(x->uses(), comes_later)) values.push_back(x);
    }
  }
  return values;
}

// OpenCV gives the memory of such a value to a result of the branch, and after a run the If's own output shares that
// memory too. In the next run, whatever else is kept in the output's buffer overwrites the value. So both branches also
// return the value's size, which nothing reads, and the first branch no longer frees it.
Values ReadInBothBranches(Node& node, Builder& b) {
  const Values values = LastReadInFirstBranch(node);
  if (values.empty()) return {};
  const Type size = {DType::kInt64, Shape{}};
  for (const auto& branch : node.regions()) {
    Builder inside(*branch, b.target(), node.source());
    Values results = branch->outputs();
    for (Value* x : values) results.push_back(inside.Opaque("Size", {x}, {}, {size})->output());
    branch->SetOutputs(results);
  }
  std::vector<Type> types;
  for (const Value* output : node.outputs()) types.push_back(output->type());
  types.insert(types.end(), values.size(), size);
  Node* longer = b.Opaque("If", node.inputs(), node.attrs(), types);
  for (auto& branch : node.TakeRegions()) longer->AddRegion(std::move(branch));
  return {longer->outputs().begin(), longer->outputs().begin() + std::ssize(node.outputs())};
}

void CopyReturnedResults(Graph& graph, PassContext& context) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    if (!output->ProducerIf("Loop") && !output->ProducerIf("If")) continue;
    Builder b(graph, context.target, output->producer()->source());
    graph.terminator()->SetInput(i, IdentityOf(output, b));
  }
}

}  // namespace

std::vector<Workaround> ControlFlowWorkarounds() {
  // The order matters: the last two must see the branches and the copies that the others add.
  return {
      {.id = "opencv/loop-without-trips",
       .versions = kVersions,
       .fault = "A Loop with 0 iterations corrupts later runs, and gives its scan outputs no shape",
       .remedy = "An If around it",
       .pass = SkipLoopsWithoutTrips,
       .stage = kAfterLegalizing},
      {.id = "opencv/constant-result",
       .versions = kVersions,
       .fault = "A constant that a branch or a loop's body returns is overwritten later",
       .remedy = "A Gather that copies it",
       .ops = {"If", "Loop"},
       .rule = CopyConstantsOfRegions,
       .stage = kAfterLegalizing},
      {.id = "opencv/blocked-result",
       .versions = kVersions,
       .fault = "An image leaves a branch or a loop's body in the blocked layout of convolutions and pools",
       .remedy = "A Reshape to its own shape",
       .ops = {"If", "Loop"},
       .rule = UnblockResults,
       .stage = kAfterLegalizing},
      {.id = "opencv/control-flow-output",
       .versions = kVersions,
       .fault = "A model may not load if an output comes straight from a Loop or an If",
       .remedy = "An Identity after it",
       .pass = CopyReturnedResults,
       .stage = kAfterLegalizing},
      {.id = "opencv/loop-counter",
       .versions = kVersions,
       .fault = "A Loop's counter is a vector of one element",
       .remedy = "A Reshape to a scalar",
       .ops = {"Loop"},
       .rule = MakeCounterScalar,
       .stage = kAfterLegalizing},
      {.id = "opencv/nested-capture",
       .versions = kVersions,
       .fault = "An outer value is overwritten after one iteration if only a branch or a loop within the body reads it",
       .remedy = "An Identity in the body",
       .ops = {"Loop"},
       .rule = ReadOuterValuesInBody,
       .stage = kAfterLegalizing},
      {.id = "opencv/loop-state",
       .versions = kVersions,
       .fault = "A Loop overwrites its initial state, and fails if that is an input of the model",
       .remedy = "An Identity of each initial value",
       .ops = {"Loop"},
       .rule = CopyInitialState,
       .stage = kAfterLegalizing},
      {.id = "opencv/fused-output",
       .versions = kVersions,
       .fault = "An output, or a value that a branch or a loop reads, is lost if its node is fused with another reader",
       .remedy = "An Identity of the value",
       .pass = [](Graph& graph, PassContext& context) { CopyOverlookedValues(graph, context.target); },
       .stage = kAfterLegalizing},
      {.id = "opencv/branch-buffer",
       .versions = kVersions,
       .fault = "From the second run on, a value that is last read in the first branch of an If may be overwritten",
       .remedy = "Both branches also return its size",
       .ops = {"If"},
       .rule = ReadInBothBranches,
       .stage = kAfterLegalizing}};
}

}  // namespace tf2onnx::opencv
