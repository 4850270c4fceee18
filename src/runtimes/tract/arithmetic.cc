// Sums, products and quotients that tract gets wrong.

#include <cmath>

#include "legalize/rules.h"
#include "rewrite/sensitivity.h"
#include "runtimes/shared/exact_averages.h"
#include "runtimes/shared/features.h"
#include "runtimes/shared/nan_in_extremes.h"
#include "runtimes/shared/saturation.h"
#include "runtimes/tract/workarounds.h"

namespace tf2onnx::tract {
namespace {

// Each term is split into digits, whose sums float64 holds exactly for up to 2^31 terms.
Values SumInt64ByDigits(Node& node, Builder& b) {
  constexpr int64_t kBase = int64_t{1} << 22U;
  Value* x = node.input(0);
  if (x->dtype() != DType::kInt64) return {};
  const auto sum_of = [&](Value* digits) {
    return b.Int64(b.Op("ReduceSum", {b.Cast(digits, DType::kFloat64), node.input(1)}, node.attrs()));
  };
  if (FitsInt32(x)) return {sum_of(x)};
  const auto sum_of_last_digits = [&](Value* terms) { return sum_of(b.Binary("Mod", terms, kBase, {{"fmod", 1}})); };
  Value* upper = b.Div(x, kBase);
  Value* sum = b.Mul(sum_of(b.Div(upper, kBase)), kBase);
  sum = b.Mul(b.Add(sum, sum_of_last_digits(upper)), kBase);
  return {b.Add(sum, sum_of_last_digits(x))};
}

Values MultiplyAndSum(Node& node, Builder& b) {
  Value* x = node.input(0);
  Value* y = node.input(1);
  const bool are_vectors = x->has_rank() && y->has_rank() && x->rank() == 1 && y->rank() == 1;
  if (!are_vectors && !(IsInteger(x->dtype()) && WidthOf(x->dtype()) == 8)) return {};
  if (y->rank() == 1) return {b.Reduce("ReduceSum", b.Mul(x, y), {-1})};
  Value* columns = b.Unsqueeze(x, {-1});
  return {b.Reduce("ReduceSum", b.Mul(columns, x->rank() == 1 ? y : b.Unsqueeze(y, {-3})), {-2})};
}

// The upper 26 bits of a float64, by Veltkamp's splitting. The product of two such halves is exact.
Value* UpperHalf(Value* x, Builder& b) {
  Value* scaled = b.Mul(x, 0x1p27 + 1);
  return b.Sub(scaled, b.Sub(scaled, x));
}

// 41 * (1 / 41.0) is below 1, and so its Floor is 0. For narrower floats, the error is gone once a float64 result is
// rounded back. For float64, a short estimate is corrected by its remainder, which is computed without rounding.
Values DivideExactly(Node& node, Builder& b) {
  const DType dtype = node.output()->dtype();
  if (!LastBitMatters(node.output())) return {};
  Value* x = b.Cast(node.input(0), DType::kFloat64);
  Value* y = b.Cast(node.input(1), DType::kFloat64);
  Value* reciprocal = b.Op("Reciprocal", {y});
  Value* rough = b.Mul(x, reciprocal);
  if (dtype != DType::kFloat64) return {b.Cast(rough, dtype)};
  Value* estimate = UpperHalf(rough, b);
  Value* upper = UpperHalf(y, b);
  Value* remainder = b.Sub(b.Sub(x, b.Mul(estimate, upper)), b.Mul(estimate, b.Sub(y, upper)));
  Value* quotient = b.Add(estimate, b.Mul(remainder, reciprocal));
  // Infinities make that NaN.
  return {b.Where(b.Less(b.Abs(quotient), HUGE_VAL), quotient, rough)};
}

Values AverageByDividing(Node& mean, Builder& b) {
  return LastBitMatters(mean.output()) ? Values{ThroughReduceSum(mean, b)} : Values{};
}

}  // namespace

std::vector<Workaround> ArithmeticWorkarounds() {
  return {
      {.id = "tract/int64-sum",
       .versions = kVersions,
       .fault = "ReduceSum adds int64 values as int32",
       .remedy = "Sums of their digits, in float64",
       .ops = {"ReduceSum"},
       .rule = SumInt64ByDigits},
      {.id = "tract/matmul-operands",
       .versions = kVersions,
       .fault = "MatMul crashes on 64-bit integers, and fails on two vectors",
       .remedy = "Mul and ReduceSum",
       .ops = {"MatMul"},
       .rule = MultiplyAndSum},
      {.id = "tract/log-softmax",
       .versions = kVersions,
       .fault = "LogSoftmax is wrong for results below -87",
       .remedy = "The formula",
       .adjust = Lacking("a result below -87", [](const Node& node) { return node.Is("LogSoftmax"); })},
      {.id = "tract/division",
       .versions = kVersions,
       .fault = "Div multiplies by the reciprocal, so an integer quotient may come out just too small",
       .remedy = "Before a rounding, float64 or a correction by the remainder",
       .ops = {"Div"},
       .rule = DivideExactly},
      {.id = "tract/mean",
       .versions = kVersions,
       .fault = "ReduceMean multiplies by the reciprocal of the count, so an integer mean may come out just too small",
       .remedy = "ReduceSum and Div, before a rounding",
       .ops = {"ReduceMean"},
       .rule = AverageByDividing},
      AveragePoolWorkaround("tract/average-pool", kVersions),
      SaturationWorkaround("tract/saturation", kVersions),
      NaNInExtremeWorkaround("tract/nan-in-extreme", kVersions)};
}

}  // namespace tf2onnx::tract
