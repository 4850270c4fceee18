#include "legalize/passes.h"

#include <algorithm>

#include "ir/onnx_ops.h"
#include "ir/provenance.h"
#include "legalize/promote.h"
#include "legalize/rules.h"
#include "legalize/spelling.h"
#include "legalize/wide_type_rules.h"
#include "schema/profile.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

PatternSet AllRules() {
  PatternSet rules;
  for (const auto add : {AddElementwiseRules, AddFormulaRules, AddMovementRules, AddIndexingRules, AddReductionRules,
                         AddNetworkRules, AddWindowRules, AddResizeRules, AddRecurrentRules, AddSignalRules}) {
    add(rules);
  }
  AddWideTypeRules(rules);
  return rules;
}

// ONNX's convolutions and pools need one window at least.
bool LeavesNoPixels(const Node& node) {
  if (!node.Is("Conv") && !node.Is("MaxPool") && !node.Is("AveragePool")) return false;
  const Value& image = *node.output();
  return image.has_rank() && image.rank() > 2 && std::count(image.shape().begin() + 2, image.shape().end(), 0) > 0;
}

// Why the target cannot run the node, in its own types or in any that can stand in for them.
std::optional<std::string> Obstacle(const Node& node, const Target& target) {
  if (std::optional<std::string> obstacle = SpellingObstacle(node, target.opset())) return obstacle;
  if (LeavesNoPixels(node)) return absl::StrCat("the window of this ", node.op(), " is larger than its image");
  const Profile& profile = target.profile();
  if (!target.Has(SpelledOp(node.op(), target.opset()))) {
    return absl::StrCat(profile.name, " does not support ", node.op(), " at opset ", target.opset());
  }
  if (const std::string feature = profile.missing_feature(node); !feature.empty()) {
    return absl::StrCat(profile.name, " does not support ", node.op(), " with ", feature);
  }
  return TypeObstacle(node, target);
}

bool IsExempt(const Node& node, const Target& target) {
  return IsOpaque(node.op()) ||
         (target.profile().is_exempt(node) && Target(target.opset()).Runs(node.op(), node.output()->dtype()));
}

// The lowest higher opset that takes the node without a rule, or else that has its missing op, or 0.
int NativeOpset(const Node& node, const Target& target) {
  for (int higher = target.opset() + 1; higher <= kCanonicalOpset; ++higher) {
    if (!Obstacle(node, target.AtOpset(higher))) return higher;
  }
  return target.Has(node.op()) ? 0 : target.FirstOpsetWith(node.op());
}

class Legalizer {
 public:
  Legalizer(Graph& graph, PassContext& context, const PatternSet& workarounds)
      : graph_(graph), context_(context), workarounds_(workarounds) {}

  void Run(size_t first_node) {
    RemoveDeadNodes(graph_);
    std::vector<Node*> nodes = graph_.NodesWithRegions();
    std::erase_if(nodes, [&](const Node* node) { return node->id() < first_node; });
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) pending_.push_back({*node});
    while (!pending_.empty()) {
      const Task task = pending_.back();
      pending_.pop_back();
      if (!task.node->is_erased()) Visit(task);
    }
    RemoveDeadNodes(graph_);
    log_.Print();
    // A node that cannot be written does not matter if a later rule stopped reading it.
    for (auto& [node, failure] : failures_) {
      if (!node->is_erased()) context_.diagnostics.Fail(std::move(failure));
    }
  }

 private:
  struct Task {
    Node* node;
    int depth = 0;
    int sufficient_opset = 0;  // At which the node that this one helps to replace needs no replacing.
  };

  void Visit(const Task& task) {
    Node& node = *task.node;
    const size_t first_node = graph_.NextNodeId();
    const size_t first_value = graph_.NextValueId();
    Values replacements;
    try {
      if (task.depth > 32) Bug("legalizing ", node.op(), " does not settle, after rule ", log_.latest());
      replacements = Legalize(node);
    } catch (const Error& error) {
      NodeFailure failure = FailureOf(node.source(), error, node.inputs());
      if (error.kind() == ErrorKind::kUnsupported) {
        if (failure.min_opset == 0 && !IsOpaque(node.op())) failure.min_opset = NativeOpset(node, context_.target);
        failure.min_opset = LowerKnown(failure.min_opset, task.sufficient_opset);
      }
      failures_.emplace_back(&node, std::move(failure));
      return;
    }

    int sufficient_opset = task.sufficient_opset;
    if (!replacements.empty()) {
      if (!context_.target.Has(node.op()))
        sufficient_opset = LowerKnown(sufficient_opset, NativeOpset(node, context_.target));
      ReplaceNode(node, replacements, first_value);
    }
    for (size_t id = graph_.NextNodeId(); id-- > first_node;) {
      Node* added = graph_.NodeWithId(id);
      if (!added->is_erased() && added->next() != nullptr)
        pending_.push_back({added, task.depth + 1, sufficient_opset});
    }
  }

  Values Legalize(Node& node) {
    if (node.op().starts_with("internal.")) {
      Refuse("its result (", SplitDomain(node.op()).name, ") is used in a way that has no ONNX form");
    }
    const Target& target = context_.target;
    if (IsExempt(node, target)) return {};
    static const PatternSet rules = AllRules();
    Builder b(node, target);
    for (const PatternSet* set : {&workarounds_, &rules}) {
      Match match = set->Apply(node, b, log_);
      if (!match) continue;
      if (match.replaced != &node) Bug("rule ", log_.latest(), " must replace the node that is being legalized");
      return std::move(match.replacements);
    }
    NormalizeNodeAxes(node, opset());
    const std::optional<std::string> obstacle = Obstacle(node, target);
    if (!obstacle) return promoter_.Promote(node, b);
    const Target standard(opset());
    if (target.profile().has_plugins && !Obstacle(node, standard)) {
      Builder for_plugin(node, standard);
      return promoter_.Promote(node, for_plugin);
    }
    const bool ran_earlier = !target.Has(node.op()) && target.AtOpset(21).Has(node.op()) && opset() > 21;
    Refuse(*obstacle, ran_earlier ? "; convert with --opset 21" : "");
  }

  static int LowerKnown(int a, int b) { return a == 0 || b == 0 ? a + b : std::min(a, b); }
  int opset() const { return context_.target.opset(); }

  Graph& graph_;
  PassContext& context_;
  const PatternSet& workarounds_;
  Promoter promoter_;
  RuleLog log_;
  std::vector<Task> pending_;
  std::vector<std::pair<const Node*, NodeFailure>> failures_;
};

// These build past Builder's folding, which would undo them.
Value* SplatAsNodes(const Tensor& splat, Builder& b) {
  const Type type = {splat.dtype(), ToShape(splat.dims())};
  Value* shape = b.Vector(splat.dims());
  const Tensor element = splat.FirstElement();
  if (type.dtype == DType::kString) return b.Opaque("Expand", {b.Constant(element), shape}, {}, {type})->output();
  if (b.target().Runs("ConstantOfShape", type.dtype)) {
    return b.Opaque("ConstantOfShape", {shape}, {{"value", element.Reshaped({1})}}, {type})->output();
  }
  const Tensor wide = Tensor::Splat(Tensor::FromDoubles(DType::kFloat32, {}, element.ToDoubles()), splat.dims());
  return b.Opaque("Cast", {SplatAsNodes(wide, b)}, {{"to", type.dtype}}, {type})->output();
}

// The same list, as the result of appending an element and erasing it again.
Value* CopiedList(Value* list, Builder& b) {
  const Node* longer = b.Opaque("SequenceInsert", {list, b.ScalarLike(list, 0)}, {}, {{list->dtype(), {}, true}});
  return b.Opaque("SequenceErase", longer->outputs(), {}, {list->type()})->output();
}

// A region returns only results of its own nodes, and before opset 14 no Identity can pass a list on.
void CopyReturnedLists(Graph& region, const Target& target) {
  Builder b(region, target, region.owner()->source());
  for (size_t i = 0; i < region.outputs().size(); ++i) {
    Value* list = region.outputs()[i];
    if (!list->type().is_sequence) continue;
    const bool is_own = list->producer() != nullptr && list->graph() == &region;
    if (!is_own || std::ranges::count(region.outputs(), list) > 1)
      region.terminator()->SetInput(i, CopiedList(list, b));
  }
}

// A runtime that narrows float64 may do so inside a model, but not if the user asked for float64 at its ends.
void CheckFloat64(const Graph& graph, PassContext& context) {
  const auto is_float64 = [](const Value* x) { return x->dtype() == DType::kFloat64; };
  const bool is_asked_for =
      std::ranges::any_of(graph.inputs(), is_float64) || std::ranges::any_of(graph.outputs(), is_float64);
  const std::string_view runtime = context.target.profile().name;
  for (const Node* node : graph.NodesWithRegions()) {
    if (node->Is("Cast") || node->outputs().empty() || !is_float64(node->output())) continue;
    if (is_asked_for) {
      Refuse(runtime, " would compute this float64 model in float32, starting with node ",
             Quoted(node->source() ? node->source()->name : node->op()), "; convert it for another --target");
    }
    context.diagnostics.Warn(absl::StrCat(runtime, " computes float64 in float32"), node->source());
  }
}

void WarnOfDeepNesting(const Graph& graph, int depth, PassContext& context) {
  const Profile& profile = context.target.profile();
  for (const Node* node : graph.Nodes()) {
    if (depth == profile.slow_nesting && !node->regions().empty()) {
      context.diagnostics.Warn(
          absl::StrCat("control flow is nested ", depth, " or more levels deep, which ", profile.name,
                       " can take very long to load; tf.where or a lookup can replace a long tf.case"),
          node->source());
      continue;
    }
    for (const auto& region : node->regions()) WarnOfDeepNesting(*region, depth + 1, context);
  }
}

// A runtime without strings loads no model that declares them, even if no node reads them.
void CheckHasStrings(const Graph& graph, const Target& target) {
  if (target.profile().has_plugins || target.Runs("Identity", DType::kString)) return;
  const auto is_string = [](const Value* x) { return x->dtype() == DType::kString; };
  if (std::ranges::any_of(graph.inputs(), is_string) || std::ranges::any_of(graph.outputs(), is_string)) {
    Refuse(target.profile().name, " has no strings, and the model takes or gives them");
  }
}

// The passes after the legalizer must have kept the graph legal.
void CheckIsLegal(const Graph& graph, PassContext& context) {
  for (const Node* node : graph.NodesWithRegions()) {
    const std::optional<std::string> obstacle =
        IsExempt(*node, context.target) ? std::nullopt : Obstacle(*node, context.target);
    if (!obstacle) continue;
    if (context.target.profile().has_plugins) {
      context.diagnostics.Warn(*obstacle, node->source());
    } else {
      context.diagnostics.Fail(FailureOf(node->source(), Error(ErrorKind::kUnsupported, *obstacle), node->inputs()));
    }
  }
}

}  // namespace

void Legalize(Graph& graph, PassContext& context, const PatternSet& workarounds, size_t first_node) {
  Legalizer(graph, context, workarounds).Run(first_node);
}

void MergeCasts(Graph& graph, PassContext& /*context*/) {
  for (Node* node : graph.NodesWithRegions()) {
    const Node* inner = node->Is("Cast") ? node->input(0)->ProducerIf("Cast") : nullptr;
    if (inner == nullptr) continue;
    Value* x = inner->input(0);
    const DType middle = inner->output()->dtype();
    const DType last = node->output()->dtype();
    if (!Represents(middle, x->dtype()) || !CanMergeCasts(x->dtype(), middle, last)) continue;
    if (last == x->dtype()) {
      node->output()->ReplaceAllUsesWith(x);
    } else {
      node->SetInput(0, x);
    }
    FinishRewrite(graph);
  }
  RemoveDeadNodes(graph);
}

void ExpandSplats(Graph& graph, PassContext& context) {
  constexpr int64_t kMostStoredElements = 16384;
  std::vector<Node*> readers = graph.NodesWithRegions();
  readers.push_back(graph.terminator());
  for (size_t i = 0; i < readers.size(); ++i) {
    for (const auto& region : readers[i]->regions()) readers.push_back(region->terminator());
    for (Value* input : readers[i]->inputs()) {
      const Tensor* tensor = input != nullptr ? input->constant() : nullptr;
      if (tensor == nullptr || !tensor->is_splat() || tensor->size() <= kMostStoredElements) continue;
      Builder b(*graph.first(), context.target);
      b.set_source(readers[i]->source());
      input->ReplaceAllUsesWith(SplatAsNodes(*tensor, b));
    }
  }
}

void CheckAndRespell(Graph& graph, PassContext& context) {
  // No node need make an output, but the Identity that then names it must take its type.
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value* output = graph.outputs()[i];
    if (output->dtype() != DType::kBFloat16 || output->producer() != nullptr || context.target.opset() >= 13) continue;
    RefuseBelowOpset(13, "output ", Quoted(graph.output_names().at(i)), " is bfloat16, which needs opset 13");
  }
  if (context.target.profile().slow_nesting > 0) WarnOfDeepNesting(graph, 1, context);
  if (context.target.profile().narrows_float64) CheckFloat64(graph, context);
  if (context.diagnostics.failures().empty()) CheckHasStrings(graph, context.target);
  if (context.diagnostics.failures().empty()) CheckIsLegal(graph, context);
  const ValuePreservingEdits edits(graph);
  if (context.target.opset() < 14) {
    for (const Node* node : graph.NodesWithRegions()) {
      for (const auto& region : node->regions()) CopyReturnedLists(*region, context.target);
    }
  }
  Respell(graph, context.target);
}

}  // namespace tf2onnx
