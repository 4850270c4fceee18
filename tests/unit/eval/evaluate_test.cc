// What folding computes is compared with TensorFlow in tests/differential/test_folding.py. These tests cover what that
// cannot see: when a kernel declines, and how results are stored.

#include "eval/evaluate.h"

#include <absl/strings/str_cat.h>

#include "test_support.h"

namespace tf2onnx {
namespace {

std::optional<Tensor> Fold(std::string_view node) {
  const std::unique_ptr<Graph> graph = ParseAndInfer(absl::StrCat("onnx graph() {\n%y = ", node, "\nreturn %y\n}"));
  const std::optional<std::vector<Tensor>> results = Evaluate(*graph->first());
  return results ? std::optional(results->front()) : std::nullopt;
}

TEST(Evaluate, LeavesFailuresAndUndefinedResultsToTheRuntime) {
  for (const std::string_view node : {
           "Div(int32[]{1}, int32[2]{1, 0})",
           "Mod(int64[]{1}, int64[]{0})",
           "Pow(int32[]{2}, int32[]{-1})",
           R"(BitShift(uint8[]{1}, uint8[]{8}) {direction = "LEFT"})",
           "Cast(float32[]{300}) {to = uint8}",
           "Gather(float32[2]{1, 2}, int64[]{2})",
           "GatherElements(float32[2]{1, 2}, int64[1]{-3})",
           "GatherND(float32[2]{1, 2}, int64[1,1]{2})",
           "ScatterND(float32[2]{1, 2}, int64[1,1]{2}, float32[1]{3})",
           R"(Pad(float32[2]{1, 2}, int64[2]{2, 0}) {mode = "reflect"})",
       }) {
    EXPECT_FALSE(Fold(node).has_value()) << node;
  }
}

TEST(Evaluate, WrapsWhereTheProcessorWouldTrap) {
  EXPECT_EQ(Fold("Div(int64[]{-9223372036854775808}, int64[]{-1})").value_or(Tensor()).ToInts(), Ints{INT64_MIN});
  EXPECT_EQ(Fold("Mod(int64[]{-9223372036854775808}, int64[]{-1})").value_or(Tensor()).ToInts(), Ints{0});
}

TEST(Evaluate, KeepsSplatsOfAnySize) {
  for (const std::string_view node : {
           "Mul(float32[100000,100000]{2}, float32[]{3})",
           "Cast(int32[100000,100000]{6}) {to = float32}",
           "Expand(float32[]{6}, int64[2]{100000, 100000})",
           "Concat(float32[100000,100000]{6}, float32[100000,100000]{6}) {axis = 1}",
       }) {
    const Tensor result = Fold(node).value_or(Tensor());
    EXPECT_TRUE(result.is_splat()) << node;
    EXPECT_EQ(result.UniformValue(), 6) << node;
  }
}

TEST(Evaluate, DefersLargeResults) {
  const Tensor result = Fold("Mul(float32[5000,2]{2}, float32[2]{3, 4})").value_or(Tensor());
  EXPECT_TRUE(result.is_deferred());
  const std::vector<double> values = result.ToDoubles();
  ASSERT_EQ(values.size(), 10000);
  EXPECT_EQ(values[9998], 6);
  EXPECT_EQ(values[9999], 8);
}

}  // namespace
}  // namespace tf2onnx
