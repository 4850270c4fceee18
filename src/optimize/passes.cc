#include "optimize/passes.h"

#include "rewrite/patterns.h"

namespace tf2onnx {

std::vector<Pass> OptimizationPasses() {
  return {{"simplify", [](Graph& graph, PassContext& context) { ApplyPatterns(graph, {}, context.target); }}};
}

}  // namespace tf2onnx
