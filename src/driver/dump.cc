#include "driver/dump.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>
#include <set>

#include "ir/text.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr int kNeighbourhoodRadius = 2;

bool IsNamed(const Node& node, const std::string& name) {
  return node.source() && (node.source()->name == name || node.source()->name.ends_with("/" + name));
}

std::set<const Node*> Neighbourhood(const Graph& graph, const std::string& name) {
  std::set<const Node*> nodes;
  for (const Node* node : graph.NodesWithRegions()) {
    if (IsNamed(*node, name)) nodes.insert(node);
  }
  for (int step = 0; step < kNeighbourhoodRadius; ++step) {
    for (const Node* node : std::set(nodes)) {
      for (const Value* input : node->inputs()) {
        if (input && input->producer()) nodes.insert(input->producer());
      }
      for (const Value* output : node->outputs()) {
        for (const Use& use : output->uses()) nodes.insert(use.user);
      }
    }
  }
  return nodes;
}

// For a quoted DOT string, in which Graphviz also expands backslash sequences and HTML entities.
std::string DotText(std::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
}

class DotWriter {
 public:
  explicit DotWriter(const PrintOptions& options) : options_(options) {}

  std::string Write(const Graph& graph) && {
    WriteRegion(graph);
    return absl::StrCat("digraph model {\n  node [shape=box, fontname=Helvetica, fontsize=10];\n",
                        "  edge [fontname=Helvetica, fontsize=8];\n", nodes_, edges_, "}\n");
  }

 private:
  bool IsShown(const Node* node) const { return !options_.filter || options_.filter(*node); }

  void WriteRegion(const Graph& graph) {
    for (const Value* input : graph.inputs()) {
      if (std::ranges::none_of(input->uses(), [&](const Use& use) { return IsShown(use.user); })) continue;
      const std::string label = input->name().empty() ? absl::StrCat("input ", input->index()) : input->name();
      absl::StrAppend(&nodes_, "  v", input->id(), " [shape=ellipse, label=\"", DotText(label), "\"];\n");
    }
    for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
      if (IsShown(node)) WriteNode(*node);
      for (const auto& region : node->regions()) {
        absl::StrAppend(&nodes_, "  subgraph cluster_", region->terminator()->id(), " {\n  label=\"",
                        DotText(node->op()), "\";\n");
        WriteRegion(*region);
        nodes_ += "  }\n";
        if (IsShown(node) && IsShown(region->terminator())) {
          absl::StrAppend(&edges_, "  n", region->terminator()->id(), " -> n", node->id(), " [style=dashed];\n");
        }
      }
    }
  }

  void WriteNode(const Node& node) {
    std::string label = DotText(node.op());
    if (node.source()) absl::StrAppend(&label, "\\n", DotText(node.source()->name));
    for (const Value* input : node.inputs()) {
      if (input == nullptr) continue;
      const std::string type = DotText(input->type().ToString());
      if (input->constant() != nullptr) {
        absl::StrAppend(&label, "\\nconstant ", type);
      } else if (input->producer() == nullptr) {
        absl::StrAppend(&edges_, "  v", input->id(), " -> n", node.id(), " [label=\" ", type, "\"];\n");
      } else if (IsShown(input->producer())) {
        absl::StrAppend(&edges_, "  n", input->producer()->id(), " -> n", node.id(), " [label=\" ", type, "\"];\n");
      }
    }
    const std::string remark = options_.remark(node);
    if (!remark.empty()) absl::StrAppend(&label, "\\n", DotText(remark));
    absl::StrAppend(&nodes_, "  n", node.id(), " [label=\"", label, "\"",
                    remark.empty() ? "" : ", style=filled, fillcolor=mistyrose, color=red", "];\n");
  }

  const PrintOptions& options_;
  std::string nodes_;
  std::string edges_;  // Kept apart, because an edge inside a cluster pulls both of its ends in.
};

}  // namespace

std::string DumpGraph(const Graph& graph, const Diagnostics& diagnostics, const DumpOptions& options) {
  std::map<const Source*, std::string> remarks;
  for (const NodeFailure& failure : diagnostics.failures())
    remarks[failure.source.get()] = "FAILED: " + Printable(failure.reason);
  PrintOptions print;
  print.remark = [&](const Node& node) {
    const auto found = remarks.find(node.source().get());
    return found == remarks.end() ? "" : found->second;
  };
  if (options.around) {
    print.filter = [nodes = Neighbourhood(graph, *options.around)](const Node& node) { return nodes.contains(&node); };
  }
  return options.as_dot ? DotWriter(print).Write(graph) : PrintGraph(graph, print);
}

void CheckNodeExists(const Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const Node* node : graph.NodesWithRegions()) {
    if (IsNamed(*node, name)) return;
    if (node->source()) names.push_back(node->source()->name);
  }
  UsageError("no node is called ", Quoted(name), "; the nearest names are ", QuotedList(NearestNames(name, names)));
}

}  // namespace tf2onnx
