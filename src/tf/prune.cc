#include "tf/prune.h"

#include <utility>
#include <vector>

namespace tf2onnx::tf {
namespace {

class Liveness {
 public:
  explicit Liveness(const Graph& graph) : values_(graph.NextValueId()), nodes_(graph.NextNodeId()) {
    for (const Value* output : graph.outputs()) Mark(output);
    while (!pending_.empty()) {
      const Value* value = pending_.back();
      pending_.pop_back();
      Propagate(*value);
    }
  }

  bool IsLive(const Value& value) const { return values_[value.id()]; }
  bool IsLive(const Node& node) const { return nodes_[node.id()]; }

 private:
  void Mark(const Value* value) {
    if (value == nullptr || values_[value->id()]) return;
    values_[value->id()] = true;
    pending_.push_back(value);
  }

  void Propagate(const Value& value) {
    const Node* node = value.producer();
    const auto index = static_cast<size_t>(value.index());
    if (node == nullptr) {
      // A piece of a loop's state is needed as soon as any iteration reads it.
      if (const Node* loop = value.graph()->owner()) Mark(loop->output(index));
      return;
    }
    const bool is_first_visit = !nodes_[node->id()];
    nodes_[node->id()] = true;
    if (node->Is("While") && !node->regions().empty()) {
      Mark(node->region(0).outputs()[0]);
      Mark(node->input(index));
      Mark(node->region(1).outputs()[index]);
      return;
    }
    for (const auto& region : node->regions()) Mark(region->outputs()[index]);
    if (!is_first_visit) return;
    for (const Value* input : node->inputs()) Mark(input);
  }

  std::vector<bool> values_;
  std::vector<bool> nodes_;
  std::vector<const Value*> pending_;
};

Values Select(const Values& values, const std::vector<size_t>& positions) {
  Values selected;
  selected.reserve(positions.size());
  for (const size_t position : positions) selected.push_back(values[position]);
  return selected;
}

void Sweep(Graph& graph, const Liveness& liveness);

void SweepRegions(Node& node, const Liveness& liveness) {
  std::vector<size_t> kept;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (liveness.IsLive(*node.output(i))) kept.push_back(i);
  }
  const bool is_loop = node.Is("While");
  for (const auto& region : node.regions()) {
    if (!is_loop || region.get() == &node.region(1)) region->SetOutputs(Select(region->outputs(), kept));
    Sweep(*region, liveness);
    for (size_t i = region->inputs().size(); i-- > 0;) {
      if (!liveness.IsLive(*node.output(i))) region->RemoveInput(i);
    }
  }
  if (kept.size() == node.outputs().size()) return;

  Graph& graph = *node.graph();
  Node* narrow =
      graph.InsertBefore(&node, node.op(), is_loop ? Select(node.inputs(), kept) : node.inputs(), {}, kept.size());
  narrow->set_source(node.source());
  for (auto& region : node.TakeRegions()) narrow->AddRegion(std::move(region));
  for (size_t i = 0; i < kept.size(); ++i) {
    narrow->output(i)->set_type(node.output(kept[i])->type());
    node.output(kept[i])->ReplaceAllUsesWith(narrow->output(i));
  }
  graph.Erase(&node);
}

// Goes backwards, so that a node's readers are gone before it is.
void Sweep(Graph& graph, const Liveness& liveness) {
  const std::vector<Node*> nodes = graph.Nodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!liveness.IsLive(**node)) {
      graph.Erase(*node);
    } else if (!(*node)->regions().empty()) {
      SweepRegions(**node, liveness);
    }
  }
}

}  // namespace

void Prune(Graph& graph) { Sweep(graph, Liveness(graph)); }

}  // namespace tf2onnx::tf
