#include <absl/strings/str_replace.h>

#include <algorithm>

#include "optimize/rnn/fuse.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

TEST(SimplifyLoops, HoistsInvariantsAndDropsNeedlessState) {
  ExpectRewrite("simplify-loops", R"(onnx graph(%n: int64[], %x: float32[2], %k: float32[2]) {
      %sum, %same, %unused, %steps = Loop(%n, bool[]{1}, %x, %k, %x) : float32[2], float32[2], float32[2], float32[?,2]
        region(%i: int64[], %c: bool[], %s: float32[2], %kept: float32[2], %u: float32[2]) {
          %e = Exp(%kept)
          %next = Add(%s, %e)
          %v = Sin(%u)
          return %c, %next, %kept, %v, %next
        }
      return %sum as "sum"
    })",
                R"(onnx graph(%n: int64[], %x: float32[2], %k: float32[2]) {
      %e = Exp(%k)
      %sum = Loop(%n, bool[]{1}, %x) : float32[2]
        region(%i: int64[], %c: bool[], %s: float32[2]) {
          %next = Add(%s, %e)
          return %c, %next
        }
      return %sum as "sum"
    })");
}

TEST(SimplifyLoops, KeepsWhatMayFailOrIsRandomOrSteersTheLoop) {
  ExpectUnchanged("simplify-loops", R"(onnx graph(%n: int64[], %x: float32[N], %start: float32[]) {
      %sum, %fuel = Loop(%n, bool[]{1}, %start, %start) : float32[], float32[]
        region(%i: int64[], %c: bool[], %s: float32[], %f: float32[]) {
          %first = Gather(%x, int64[]{0})
          %noise = RandomUniformLike(%start)
          %next = Add(%s, %first)
          %left = Sub(%f, %noise)
          %goes_on = Greater(%left, float32[]{0})
          return %goes_on, %next, %left
        }
      return %sum as "sum"
    })");
}

TEST(SimplifyLoops, InlinesTheTakenBranch) {
  ExpectRewrite("simplify-loops", R"(onnx graph(%x: float32[2]) {
      %y = If(bool[]{0}) : float32[2]
        region() {
          return %x
        }
        region() {
          %e = Exp(%x)
          return %e
        }
      return %y as "y"
    })",
                R"(onnx graph(%x: float32[2]) {
      %e = Exp(%x)
      return %e as "y"
    })");
}

// Whether the pass replaces the loop of a plain recurrent cell, after `edits` to its text.
bool Fuses(std::initializer_list<std::pair<absl::string_view, absl::string_view>> edits) {
  constexpr std::string_view kCell = R"(onnx graph(%x: float32[5,2,3], %h0: float32[2,3], %w: float32[3,3],
                                                   %r: float32[3,3], %flags: bool[5,2,1], %wide: bool[5,2,3]) {
      %y = Loop(int64[]{5}, bool[]{1}, %h0) : float32[2,3]
        region(%i: int64[], %c: bool[], %h: float32[2,3]) {
          %back = Sub(int64[]{4}, %i)
          %step = Gather(%x, %i)
          %m = Gather(%flags, %i)
          %xw = MatMul(%step, %w)
          %hr = MatMul(%h, %r)
          %sum = Add(%xw, %hr)
          %new = Tanh(%sum)
          %next = Where(%m, %new, %h)
          return %c, %next
        }
      return %y as "y"
    })";
  const std::unique_ptr<Graph> graph = ParseAndInfer(absl::StrReplaceAll(kCell, edits));
  const Target target(kDefaultOpset);
  Diagnostics diagnostics;
  PassContext context = {target, diagnostics};
  FuseRecurrentLoops(*graph, context);
  return std::ranges::none_of(graph->Nodes(), [](const Node* node) { return node->Is("Loop"); });
}

TEST(FuseRecurrent, TakesACellWithOrWithoutAMask) {
  EXPECT_TRUE(Fuses({}));
  EXPECT_TRUE(Fuses({{"%c, %next", "%c, %new"}}));
  EXPECT_TRUE(Fuses({{"%m, %new, %h", "%m, %h, %new"}}));
}

TEST(FuseRecurrent, KeepsLoopsThatOnlyResembleACell) {
  EXPECT_FALSE(Fuses({{"%flags, %i", "%wide, %i"}})) << "a mask for each unit";
  EXPECT_FALSE(Fuses({{"%new, %h)", "%new, %h0)"}})) << "a mask that resets the state";
  EXPECT_FALSE(Fuses({{"%x, %i", "%x, %back"}})) << "another order of steps";
  EXPECT_FALSE(Fuses({{"Add(%xw, %hr)", "Mul(%xw, %hr)"}})) << "a product of the terms";
  EXPECT_FALSE(Fuses({{"Add(%xw, %hr)", "Add(%xw, %h)"}})) << "state without a matrix";
  EXPECT_FALSE(Fuses({{"%c, %next", "bool[]{0}, %next"}})) << "an early exit";
  EXPECT_FALSE(Fuses({{"float32", "float64"}})) << "a type that ONNX Runtime's kernels lack";
}

}  // namespace
}  // namespace tf2onnx
