#include "rewrite/patterns.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "ir/provenance.h"
#include "rewrite/explain.h"
#include "support/log.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

bool HoldsSizes(const Value& x) {
  const std::optional<Shape> elements = x.Elements();
  return elements && std::ranges::all_of(*elements, &Dim::UsesOnlySizes);
}

bool IsDead(const Node& node) { return !node.is_erased() && node.next() != nullptr && !node.HasUses(); }

void EraseUnusedSince(Graph& graph, size_t first_id) {
  for (size_t id = graph.NextNodeId(); id-- > first_id;) {
    Node* node = graph.NodeWithId(id);
    if (IsDead(*node)) node->graph()->Erase(node);
  }
}

Values Reads(const Node& node) {
  Values values = node.regions().empty() ? Values{} : CapturedValues(node);
  values.insert(values.end(), node.inputs().begin(), node.inputs().end());
  std::erase(values, nullptr);
  return values;
}

Error AtNode(const Error& error, const Node& node) {
  const std::string name = node.source() ? Quoted(node.source()->name) : node.op();
  return {error.kind(), absl::StrCat("node ", name, ": ", error.what()), error.min_opset()};
}

Match Try(const Rule& rule, Node& root, Builder& b) {
  try {
    return Explanation::Try(rule, root, b);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) {
      throw Error(error.kind(), absl::StrCat(error.what(), " (in rule ", rule.name, ")"), error.min_opset());
    }
    LogVerbose(absl::StrCat("  rule ", rule.name, " refuses a ", root.op()));
    throw;
  }
}

class Rewriter {
 public:
  Rewriter(Graph& graph, const PatternSet& patterns, const Target& target)
      : graph_(graph), patterns_(patterns), target_(target) {}

  // Visits the nodes that the patterns concern, and again those that a rewrite touches. Returns whether anything
  // changed.
  bool Sweep() {
    bool changed = false;
    EnqueueLiveNodes(graph_);
    if (budget_ == 0) budget_ = 1000 + 100 * graph_.NextNodeId();
    while (!worklist_.empty()) {
      Node* node = worklist_.front();
      worklist_.pop_front();
      is_queued_[node->id()] = false;
      if (node->is_erased()) continue;
      try {
        changed |= Visit(*node);
      } catch (const Error& error) {
        throw AtNode(error, *node);
      }
    }
    return changed;
  }

  const RuleLog& log() const { return log_; }

 private:
  // One walk does both, because a large graph does not fit in the cache.
  void EnqueueLiveNodes(Graph& graph) {
    for (Node* node = graph.terminator()->previous(); node != nullptr;) {
      Node* current = std::exchange(node, node->previous());
      if (!current->HasUses()) {
        graph.Erase(current);
        continue;
      }
      for (const auto& region : current->regions()) EnqueueLiveNodes(*region);
      if (patterns_.Concerns(*current)) Enqueue(current, true);
    }
  }

  bool Visit(Node& root) {
    const size_t first_node = graph_.NextNodeId();
    const size_t first_value = graph_.NextValueId();
    Builder b(root, target_);
    Match match(root, b.Revisit(root));
    if (!match) match = patterns_.Apply(root, b, log_);
    if (!match) return false;
    Node& node = *match.replaced;
    if (--budget_ == 0) Bug("rewriting does not settle, at a ", node.op(), " after rule ", log_.latest());

    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) Enqueue(use.user);
    }
    Values released = Reads(node);
    ReplaceNode(node, match.replacements, first_value);
    EraseUnusedSince(graph_, first_node);
    Release(std::move(released));
    // New nodes go first, which keeps the visits close to topological order.
    for (size_t id = graph_.NextNodeId(); id-- > first_node;) Enqueue(graph_.NodeWithId(id), true);
    return true;
  }

  // Erases what has lost its last use at once, because patterns count uses.
  void Release(Values values) {
    while (!values.empty()) {
      const Value* value = values.back();
      values.pop_back();
      Node* producer = value->producer();
      if (producer != nullptr && IsDead(*producer)) {
        for (Value* input : Reads(*producer)) values.push_back(input);
        producer->graph()->Erase(producer);
      } else if (value->HasOneUse()) {
        Enqueue(value->uses()[0].user);
      }
    }
  }

  void Enqueue(Node* node, bool first = false) {
    if (node->is_erased()) return;
    if (node->next() == nullptr) node = node->graph()->owner();
    if (node == nullptr || !graph_.Encloses(node->graph())) return;
    if (node->id() >= is_queued_.size()) is_queued_.resize(graph_.NextNodeId());
    if (is_queued_[node->id()]) return;
    is_queued_[node->id()] = true;
    worklist_.insert(first ? worklist_.begin() : worklist_.end(), node);
  }

  Graph& graph_;
  const PatternSet& patterns_;
  const Target& target_;
  std::deque<Node*> worklist_;
  std::vector<bool> is_queued_;
  size_t budget_ = 0;
  RuleLog log_;
};

}  // namespace

void RuleLog::Record(const Rule& rule) {
  ++counts_[rule.name];
  latest_ = rule.name;
}

void RuleLog::Print() const {
  if (!counts_.empty()) LogVerbose(absl::StrCat("  rules: ", absl::StrJoin(counts_, ", ", absl::PairFormatter(" x"))));
}

void PatternSet::Add(std::string_view op, Rule rule) { by_op_[std::string(op)].push_back(std::move(rule)); }

void PatternSet::Add(std::initializer_list<std::string_view> ops, const Rule& rule) {
  for (const std::string_view op : ops) Add(op, rule);
}

void PatternSet::Add(std::initializer_list<std::string_view> ops, const Pattern& pattern) {
  for (const std::string_view op : ops) Add(op, pattern);
}

bool PatternSet::Concerns(const Node& node) const {
  return !for_any_op_.empty() || by_op_.empty() || by_op_.contains(node.op());
}

Match PatternSet::Apply(Node& root, Builder& b, RuleLog& log) const {
  FinishRewrite(b.graph());  // That of the rule before.
  const auto first_match = [&](const std::vector<Rule>& rules) {
    for (const Rule& rule : rules) {
      const size_t first_node = b.graph().NextNodeId();
      if (Match match = Try(rule, root, b)) {
        if (match.replaced == nullptr) match.replaced = &root;
        log.Record(rule);
        return match;
      }
      EraseUnusedSince(b.graph(), first_node);
    }
    return Match{};
  };
  if (const auto entry = by_op_.find(root.op()); entry != by_op_.end()) {
    if (Match match = first_match(entry->second)) return match;
  }
  return first_match(for_any_op_);
}

bool ApplyPatterns(Graph& graph, const PatternSet& patterns, const Target& target) {
  Rewriter rewriter(graph, patterns, target);
  bool changed = false;
  while (rewriter.Sweep()) changed = true;
  rewriter.log().Print();
  return changed;
}

void ApplyPatternsOnce(Graph& graph, const PatternSet& patterns, const Target& target) {
  RuleLog log;
  for (Node* node : graph.NodesWithRegions()) {
    if (node->is_erased()) continue;
    const size_t first_value = graph.NextValueId();
    try {
      Builder b(*node, target);
      if (const Match match = patterns.Apply(*node, b, log))
        ReplaceNode(*match.replaced, match.replacements, first_value);
    } catch (const Error& error) {
      throw AtNode(error, *node);
    }
  }
  RemoveDeadNodes(graph);
  log.Print();
}

void ReplaceNode(Node& node, const Values& replacements, size_t first_new_value) {
  for (Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    const auto index = static_cast<size_t>(output->index());
    Value* replacement = index < replacements.size() ? replacements[index] : nullptr;
    if (replacement == nullptr || replacement->dtype() != output->dtype()) {
      Bug("output ", index, " of ", node.op(), " got no replacement of type ", output->dtype());
    }
    if (replacement->id() >= first_new_value && replacement->constant() == nullptr) {
      replacement->set_type(Refined(output->type(), replacement->type()));
      if (HoldsSizes(*output) && !HoldsSizes(*replacement)) {
        replacement->set_elements(output->Elements().value_or(Shape{}));
      }
      if (replacement->name().empty()) replacement->set_name(output->name());
    }
    output->ReplaceAllUsesWith(replacement);
  }
  node.graph()->Erase(&node);
}

bool RemoveDeadNodes(Graph& graph) {
  bool changed = false;
  for (Node* node = graph.terminator()->previous(); node != nullptr;) {
    Node* previous = node->previous();
    if (node->HasUses()) {
      for (const auto& region : node->regions()) changed |= RemoveDeadNodes(*region);
    } else {
      graph.Erase(node);
      changed = true;
    }
    node = previous;
  }
  return changed;
}

}  // namespace tf2onnx
