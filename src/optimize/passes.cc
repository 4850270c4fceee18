#include "optimize/passes.h"

#include "optimize/layout.h"
#include "optimize/loops.h"
#include "optimize/rnn/fuse.h"
#include "optimize/rules.h"

namespace tf2onnx {
namespace {

using AddPatterns = void (*)(PatternSet&);

Pass PatternPass(std::string name, std::vector<AddPatterns> groups) {
  return {std::move(name), [groups = std::move(groups)](Graph& graph, PassContext& context) {
            PatternSet patterns;
            for (const AddPatterns add : groups) add(patterns);
            ApplyPatterns(graph, patterns, context.target);
          }};
}

}  // namespace

std::vector<Pass> OptimizationPasses() {
  const Pass shapes = {"rebuild-shapes", RebuildShapeArithmetic};
  const Pass simplify = PatternPass("simplify", {AddArithmeticPatterns, AddReshapePatterns, AddSlicingPatterns});
  const Pass fold = PatternPass("fold-weights", {AddWeightFoldingPatterns, AddLayerNormPatterns, AddPaddingPatterns});
  return {
      // Shapes go first: a node that Shape reads looks shared, and so cannot be merged.
      shapes,
      // Before a flatten merges with the reshape ahead of it, and so can no longer cancel.
      PatternPass("drop-flattening", {AddFlatteningPatterns}),
      simplify,
      {"simplify-loops", OptimizeLoops},
      // Fusions need the arithmetic as it was written, before parts of it vanish into weights.
      {"fuse-normalizations", FuseNormalizations},
      {"fuse-activations", FuseActivations},
      {"fuse-recurrent", FuseRecurrentLoops},
      fold,
      {"layout", OptimizeLayout},
      shapes,
      fold,
      PatternPass("fuse-layers", {AddAffineMergingPatterns, AddGlobalPoolPatterns, AddStackAndSplitPatterns}),
      simplify,
      PatternPass("fuse-gemm", {AddGemmPatterns}),
  };
}

}  // namespace tf2onnx
