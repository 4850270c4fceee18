#include <absl/strings/str_cat.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "optimize/layout/min_cut.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

TEST(LayoutTest, CancelsAcrossAResidual) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,2,5,6], %w: float32[2,2,1,1]) {
    %a = Conv(%x, %w)
    %b = Transpose(%a) {perm = [0, 2, 3, 1]}
    %c = Add(%b, float32[2]{1, 2})
    %d = Transpose(%c) {perm = [0, 3, 1, 2]}
    %e = Conv(%d, %w)
    %f = Transpose(%e) {perm = [0, 2, 3, 1]}
    %g = Concat(%c, %f) {axis = -1}
    return %g as "y"
  })",
                R"(onnx graph(%x: float32[N,2,5,6], %w: float32[2,2,1,1]) {
    %a = Conv(%x, %w)
    %c = Add(%a, float32[1,2,1,1]{1, 2})
    %e = Conv(%c, %w)
    %g = Concat(%c, %e) {axis = 1}
    %h = Transpose(%g) {perm = [0, 2, 3, 1]}
    return %h as "y"
  })");
}

TEST(LayoutTest, StopsBeforeBranchesThatWouldEachNeedATranspose) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,2,5,6], %w: float32[2,2,1,1]) {
    %a = Conv(%x, %w)
    %b = Transpose(%a) {perm = [0, 2, 3, 1]}
    %c = Relu(%b)
    %d = Exp(%c)
    %e = Tanh(%c)
    return %d as "d", %e as "e"
  })",
                R"(onnx graph(%x: float32[N,2,5,6], %w: float32[2,2,1,1]) {
    %a = Conv(%x, %w)
    %b = Relu(%a)
    %c = Transpose(%b) {perm = [0, 2, 3, 1]}
    %d = Exp(%c)
    %e = Tanh(%c)
    return %d as "d", %e as "e"
  })");
}

TEST(LayoutTest, VanishesIntoASpatialReduction) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,2,5,6]) {
    %a = Transpose(%x) {perm = [0, 2, 3, 1]}
    %b = ReduceMean(%a, int64[2]{1, 2}) {keepdims = 0}
    return %b as "y"
  })",
                R"(onnx graph(%x: float32[N,2,5,6]) {
    %b = ReduceMean(%x, int64[2]{2, 3}) {keepdims = 0}
    return %b as "y"
  })");
}

TEST(LayoutTest, KeepsQuantizedPairsNextToTheirConvolution) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,5,6,2]) {
    %q = QuantizeLinear(%x, float32[2]{1, 2}, int8[2]{0}) {axis = 3}
    %d = DequantizeLinear(%q, float32[2]{1, 2}, int8[2]{0}) {axis = 3}
    %t = Transpose(%d) {perm = [0, 3, 1, 2]}
    %f = DequantizeLinear(int8[1,1,2,2]{1, 2, 3, 4}, float32[2]{3, 4}, int8[2]{0}) {axis = 3}
    %w = Transpose(%f) {perm = [3, 2, 0, 1]}
    %y = Conv(%t, %w)
    return %y as "y"
  })",
                R"(onnx graph(%x: float32[N,5,6,2]) {
    %t = Transpose(%x) {perm = [0, 3, 1, 2]}
    %q = QuantizeLinear(%t, float32[2]{1, 2}, int8[2]{0}) {axis = 1}
    %d = DequantizeLinear(%q, float32[2]{1, 2}, int8[2]{0}) {axis = 1}
    %w = DequantizeLinear(int8[2,2,1,1]{1, 3, 2, 4}, float32[2]{3, 4}, int8[2]{0}) {axis = 0}
    %y = Conv(%d, %w)
    return %y as "y"
  })");
}

TEST(LayoutTest, LeavesWhatItCannotImprove) {
  for (const char* body : {
           // No image op is nearby, and moving saves nothing.
           "%a = Transpose(%x) {perm = [0, 2, 3, 1]}\n%y = Relu(%a)",
           // The remaining axes would come out in another order.
           "%a = Transpose(%x) {perm = [0, 2, 3, 1]}\n%y = ReduceSum(%a, int64[1]{1}) {keepdims = 0}",
           // The other operand would need a Transpose of its own.
           "%c = Conv(%x, %w)\n%a = Transpose(%c) {perm = [0, 2, 3, 1]}\n%y = Add(%a, %other)",
           // Softmax is fastest along the last axis.
           "%c = Conv(%x, %w)\n%a = Transpose(%c) {perm = [0, 2, 3, 1]}\n%y = Softmax(%a) {axis = -1}",
           // The rows of the product are pixels, not images.
           "%a = Transpose(%x) {perm = [0, 2, 3, 1]}\n%r = Reshape(%a, int64[2]{-1, 2})\n"
           "%y = MatMul(%r, float32[2,1]{1, 2})",
           // Tiling whole rows is not upsampling.
           "%u = Unsqueeze(%other, int64[1]{1})\n%t = Tile(%u, int64[5]{1, 2, 1, 1, 1})\n"
           "%y = Reshape(%t, int64[4]{0, 10, 6, 2})",
       }) {
    ExpectUnchanged("layout",
                    absl::StrCat("onnx graph(%x: float32[N,2,5,6], %w: float32[2,2,1,1], %other: float32[N,5,6,2]) {\n",
                                 body, "\nreturn %y as \"y\"\n}"));
  }
}

TEST(LayoutTest, MovesUnitAxesByReshaping) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,5,6,1]) {
    %y = Transpose(%x) {perm = [0, 3, 1, 2]}
    return %y as "y"
  })",
                R"(onnx graph(%x: float32[N,5,6,1]) {
    %y = Reshape(%x, int64[4]{0, 1, 5, 6})
    return %y as "y"
  })");
}

TEST(LayoutTest, MergesTransposesAcrossAUnitAxis) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,C,W]) {
    %a = Transpose(%x) {perm = [0, 2, 1]}
    %b = Unsqueeze(%a, int64[1]{1})
    %y = Transpose(%b) {perm = [0, 3, 1, 2]}
    return %y as "y"
  })",
                R"(onnx graph(%x: float32[N,C,W]) {
    %y = Unsqueeze(%x, int64[1]{2})
    return %y as "y"
  })");
}

TEST(LayoutTest, FoldsAFlattenedTransposeIntoWeights) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,2,3]) {
    %a = Transpose(%x) {perm = [0, 2, 1]}
    %b = Reshape(%a, int64[2]{-1, 6})
    %y = MatMul(%b, float32[6,1]{0, 1, 2, 3, 4, 5})
    return %y as "y"
  })",
                R"(onnx graph(%x: float32[N,2,3]) {
    %b = Flatten(%x) {axis = 1}
    %y = MatMul(%b, float32[6,1]{0, 2, 4, 1, 3, 5})
    return %y as "y"
  })");
}

TEST(LayoutTest, FoldsAnUnflattenedTransposeIntoQuantizedWeights) {
  ExpectRewrite("layout", R"(onnx graph(%x: float32[N,1]) {
    %w = DequantizeLinear(int8[6,1]{0, 1, 2, 3, 4, 5}, float32[6]{1, 2, 3, 4, 5, 6}) {axis = 0}
    %a = Gemm(%x, %w, float32[6]{10, 11, 12, 13, 14, 15}) {transB = 1}
    %b = Reshape(%a, int64[3]{-1, 2, 3})
    %y = Transpose(%b) {perm = [0, 2, 1]}
    return %y as "y"
  })",
                R"(onnx graph(%x: float32[N,1]) {
    %w = DequantizeLinear(int8[6,1]{0, 3, 1, 4, 2, 5}, float32[6]{1, 4, 2, 5, 3, 6}) {axis = 0}
    %a = Gemm(%x, %w, float32[6]{10, 13, 11, 14, 12, 15}) {transB = 1}
    %y = Reshape(%a, int64[3]{0, 3, 2})
    return %y as "y"
  })");
}

TEST(MinCutTest, FindsTheCheapestOfAllSplits) {
  constexpr int kVertices = 8;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 100; ++trial) {
    MinCut cut;
    for (int vertex = 2; vertex < kVertices; ++vertex) cut.AddVertex();
    std::vector<std::vector<int>> groups(8, std::vector<int>(3));
    for (size_t i = 0; i < groups.size(); ++i) {
      for (int& member : groups[i]) member = static_cast<int>(random() % kVertices);
      cut.AddGroup(groups[i], static_cast<int64_t>(i + 1));
    }
    const auto cost = [&](const std::vector<bool>& sides) {
      size_t total = 0;
      for (size_t i = 0; i < groups.size(); ++i) {
        const std::vector<int>& group = groups[i];
        if (sides[group[0]] != sides[group[1]] || sides[group[0]] != sides[group[2]]) total += i + 1;
      }
      return total;
    };
    size_t cheapest = SIZE_MAX;
    for (unsigned bits = 1; bits < 1U << kVertices; bits += 4) {
      std::vector<bool> sides(kVertices);
      for (unsigned vertex = 0; vertex < kVertices; ++vertex) sides[vertex] = ((bits >> vertex) & 1U) != 0;
      cheapest = std::min(cheapest, cost(sides));
    }
    const std::vector<bool> sides = cut.Solve(trial % 2 == 0).value();
    EXPECT_TRUE(sides[MinCut::kSource] && !sides[MinCut::kSink]);
    EXPECT_EQ(cost(sides), cheapest);
  }
}

}  // namespace
}  // namespace tf2onnx
