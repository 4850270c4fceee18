#include "optimize/layout.h"

#include <algorithm>
#include <vector>

#include "optimize/layout/regions.h"
#include "optimize/layout/rewrites.h"

namespace tf2onnx {

void OptimizeLayout(Graph& graph, PassContext& context) {
  const std::vector<Node*> nodes = graph.NodesWithRegions();
  const auto is_relevant = [](const Node* node) { return node->Is("Transpose") || IsImageOp(*node); };
  if (std::none_of(nodes.begin(), nodes.end(), is_relevant)) return;

  PatternSet patterns;
  AddLayoutPatterns(patterns);
  ApplyPatterns(graph, patterns, context.target);
  PermuteRegions(graph, context.target);
  AddLeftoverTransposePatterns(patterns);
  ApplyPatterns(graph, patterns, context.target);
}

}  // namespace tf2onnx
