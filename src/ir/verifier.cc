#include <unordered_map>

#include "ir/text.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

using UseCounts = std::unordered_map<const Value*, size_t>;

void VerifyGraph(const Graph& graph, UseCounts& counts) {
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    const auto fail = [&](std::string_view problem) {
      Bug("invalid IR: ", Quoted(node->op()), node->source() ? " from " + Quoted(node->source()->name) : "", " ",
          problem);
    };
    if (node->graph() != &graph) fail("is listed in a graph that is not its own");
    if (node->next() != nullptr && !node->IsBefore(*node->next())) fail("is numbered out of order");
    for (const Value* input : node->inputs()) {
      if (input == nullptr && node == graph.terminator()) fail("has no value for an output");
      if (input == nullptr) continue;
      if (!IsVisibleAt(*input, *node)) fail("reads a value that is erased, out of scope or defined later");
      ++counts[input];
    }
    for (const auto& region : node->regions()) {
      if (region->owner() != node || region->parent() != &graph) fail("holds a region that is not its own");
      VerifyGraph(*region, counts);
    }
  }
}

}  // namespace

void Verify(const Graph& graph) {
  UseCounts counts;
  VerifyGraph(graph, counts);
  for (const auto& [value, count] : counts) {
    if (value->uses().size() != count)
      Bug("invalid IR: a value lists ", value->uses().size(), " uses, but has ", count);
  }
}

}  // namespace tf2onnx
