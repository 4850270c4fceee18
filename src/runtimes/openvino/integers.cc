// OpenVINO adds, multiplies, compares and sorts int32 exactly, but takes other integer ops through float32.

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>

#include "ir/onnx_ops.h"
#include "legalize/rules.h"
#include "rewrite/sensitivity.h"
#include "runtimes/openvino/workarounds.h"
#include "runtimes/shared/guard_context.h"

namespace tf2onnx::openvino {
namespace {

using OpSet = absl::flat_hash_set<std::string_view>;

// Sums and products of larger constants would soon pass 2^24.
constexpr double kLargestSmallConstant = 1 << 16;

// The operands whose smallness makes the node's result small. Absent if there are none such.
std::optional<Values> BoundingOperands(const Value& x, const Node& node) {
  static const OpSet of_all = {"Add", "Clip", "Concat", "Max", "Min", "Mul", "Neg", "Abs", "Range", "Sub"};
  static const OpSet of_first = {"Cast", "CumSum", "Div", "TopK", "Unique"};
  if (HasTrait(node, OpTrait::kGivesSizes) || ((node.Is("TopK") || node.Is("Unique")) && x.index() > 0))
    return Values{};
  if (of_all.contains(node.op())) return node.inputs();
  if (MovesElements(node.op()) || IsReduction(node.op()) || of_first.contains(node.op())) return Values{node.input(0)};
  if (node.Is("Mod")) return Values{node.input(1)};
  if (node.Is("Where")) return Values{node.input(1), node.input(2)};
  return std::nullopt;
}

bool IsWide(const Value* x) { return x->dtype() == DType::kInt32 || x->dtype() == DType::kInt64; }
bool MayBeLarge(const Value* x) { return x != nullptr && IsWide(x) && !IsSmallInteger(x); }
Value* Int32(Value* x, Builder& b) { return b.Cast(x, DType::kInt32); }
Value* Float32(Value* x, Builder& b) { return b.Cast(x, DType::kFloat32); }
Value* RoughQuotient(Value* x, Value* y, Builder& b) { return Int32(b.Div(Float32(x, b), Float32(y, b)), b); }

// OpenVINO multiplies floats by the divisor's reciprocal, which makes 0.99999994 of 41 / 41.
Value* WholeIfExact(Value* x, Value* y, Builder& b) {
  Value* quotient = b.Opaque("Div", {x, y}, {}, {b.Div(x, y)->type()})->output();
  Value* whole = b.Op("Round", {quotient});
  return b.Where(b.Equal(b.Mul(whole, y), x), whole, quotient);
}

Values DivideBeforeRounding(Node& node, Builder& b) {
  int exponent = 0;
  const std::optional<double> divisor = node.input(1)->ConstantScalar();
  const bool is_power_of_two = divisor && std::abs(std::frexp(*divisor, &exponent)) == 0.5;
  if (is_power_of_two || !LastBitMatters(node.output())) return {};
  return {WholeIfExact(node.input(0), node.input(1), b)};
}

struct Division {
  Value* quotient;
  Value* remainder;
};

// Truncating. A float32 quotient is off by up to 256, which dividing its exact remainder corrects. What then remains
// is off by at most one divisor, on either side.
Division DivideExactly(Value* x, Value* y, Builder& b) {
  Value* rough = RoughQuotient(x, y, b);
  Value* quotient = b.Add(rough, RoughQuotient(b.Sub(x, b.Mul(rough, y)), y, b));
  Value* rest = b.Sub(x, b.Mul(quotient, y));
  const auto sign = [&](Value* n) { return b.Where(b.Less(n, 0), b.ScalarLike(n, -1), 1); };
  Value* x_sign = sign(x);
  Value* y_sign = sign(y);
  Value* excess = b.Mul(rest, x_sign);
  Value* is_short = Int32(b.Greater(excess, b.Sub(b.Mul(y, y_sign), 1)), b);
  Value* step = b.Sub(is_short, Int32(b.Less(excess, 0), b));
  quotient = b.Add(quotient, b.Mul(step, b.Mul(x_sign, y_sign)));
  return {quotient, b.Sub(x, b.Mul(quotient, y))};
}

Values Divide(Node& node, Builder& b) {
  Value* x = node.input(0);
  if (!MayBeLarge(x) && !(node.Is("Mod") && MayBeLarge(node.input(1)))) {
    // Fused into a reduction, an integer Div gets even small quotients wrong.
    const bool is_fused = node.Is("Div") && IsWide(x) && x->producer() && IsReduction(x->producer()->op());
    if (!is_fused) return {};
    return {b.Cast(WholeIfExact(Float32(x, b), Float32(node.input(1), b), b), x->dtype())};
  }
  if (IsMissing(node, b)) return {};
  Value* y = Int32(node.input(1), b);
  const auto [quotient, remainder] = DivideExactly(Int32(x, b), y, b);
  Value* result = node.Is("Div") ? quotient : remainder;
  if (node.Is("Mod") && !node.attrs().Bool("fmod", false)) {
    Value* signs_differ = b.Op("Xor", {b.Less(remainder, 0), b.Less(y, 0)});
    result = b.Where(b.And(signs_differ, b.NotEqual(remainder, 0)), b.Add(remainder, y), remainder);
  }
  return {b.Cast(result, node.output()->dtype())};
}

Ints ReducedAxes(const Node& node) {
  const int64_t rank = node.input(0)->rank();
  const Ints axes = node.input(1) ? node.input(1)->ConstantInts().value_or(Ints{}) : Ints{};
  if (!axes.empty() || node.attrs().Bool("noop_with_empty_axes", false)) return NormalizeAxes(axes, rank);
  return Iota(0, rank);
}

// Keeps the axis. The neutral element in front gives an empty axis its result.
Value* ReduceExactly(std::string_view op, Value* x, int64_t axis, Builder& b) {
  const bool is_sum = op == "ReduceSum";
  const bool is_max = op == "ReduceMax";
  if (MayLack(x, axis)) {
    const int64_t limit = is_max ? INT32_MIN : INT32_MAX;
    const IndexList shape = {b.ShapeOf(x, 0, axis), 1, b.ShapeOf(x, axis + 1)};
    x = b.Concat({b.Fill(shape, x->dtype(), is_sum ? int64_t{0} : limit), x}, axis);
  }
  if (is_sum) return b.Slice(b.Op("CumSum", {x, b.Int(axis)}), axis, -1);
  const Attrs along = {{"axis", axis}};
  return b.Op("GatherElements", {x, b.Op(is_max ? "ArgMax" : "ArgMin", {x}, along)}, along);
}

Values Reduce(Node& node, Builder& b) {
  Value* x = node.input(0);
  // Small integers too, because arithmetic that is fused into their reduction goes wrong.
  if (!IsWide(x) || IsMissing(node, b)) return {};
  if (node.Is("ReduceProd")) {
    if (MayBeLarge(x)) Refuse("OpenVINO rounds a product of integers to float32");
    return {};
  }
  const Ints axes = ReducedAxes(node);
  for (const int64_t axis : axes) x = ReduceExactly(node.op(), x, axis, b);
  return {node.attrs().Bool("keepdims", true) ? x : b.Squeeze(x, axes)};
}

Values MultiplyMatrices(Node& node, Builder& b) {
  Value* x = node.input(0);
  Value* y = node.input(1);
  if (!IsInteger(x->dtype())) return {};
  if (x->rank() < 2 || y->rank() < 2) Refuse("OpenVINO rounds a product of integer vectors to float32");
  return {b.Reduce("ReduceSum", b.Mul(b.Unsqueeze(x, {-1}), b.Unsqueeze(y, {-3})), {-2})};
}

Values PadWithLargeValue(Node& node, Builder& b) {
  if (!MayBeLarge(node.input(2)) || node.input(3) || node.attrs().String("mode", "constant") != "constant") return {};
  return {PadAsConcat(node, b)};
}

// Leaves the Cast only values that its result can hold.
Values WrapBeforeCast(Node& node, Builder& b) {
  Value* x = node.input(0);
  const DType narrow = node.output()->dtype();
  if (!IsInteger(narrow) || WidthOf(narrow) >= 4 || Represents(narrow, x->dtype())) return {};
  x = Int32(x, b);
  const auto lowest = static_cast<int64_t>(LowestOf(narrow));
  const int64_t count = int64_t{1} << (8 * WidthOf(narrow));
  Value* shifted = b.Sub(x, lowest);
  Value* wrapped = b.opset() >= 18 ? b.Binary("BitwiseAnd", shifted, count - 1) : b.FloorMod(shifted, count);
  node.SetInput(0, b.Add(wrapped, lowest));
  return {};
}

}  // namespace

bool IsSmallInteger(const Value* x) {
  constexpr size_t kMostValues = 128;
  absl::flat_hash_set<const Value*> seen;
  for (std::vector<const Value*> pending = {x}; !pending.empty();) {
    x = pending.back();
    pending.pop_back();
    if (x == nullptr || !seen.insert(x).second || x->dtype() == DType::kBool) continue;
    if (!IsInteger(x->dtype()) || seen.size() > kMostValues) return false;
    if (x->constant()) {
      const auto is_small = [](double number) { return std::abs(number) <= kLargestSmallConstant; };
      if (!std::ranges::all_of(x->constant()->ToDoubles(), is_small)) return false;
      continue;
    }
    const std::optional<Shape> elements = x->Elements();
    if (elements && std::ranges::all_of(*elements, &Dim::UsesOnlySizes)) continue;
    const bool is_iteration = !x->producer() && x->graph()->parent() && x->index() == 0;
    if (is_iteration || WidthOf(x->dtype()) == 1) continue;
    const std::optional<Values> operands = x->producer() ? BoundingOperands(*x, *x->producer()) : std::nullopt;
    if (!operands) return false;
    pending.insert(pending.end(), operands->begin(), operands->end());
  }
  return true;
}

std::vector<Workaround> IntegerWorkarounds() {
  return {{.id = "openvino/integer-division",
           .versions = kVersion,
           .fault = "Integer Div and Mod are computed in float32",
           .remedy = "The quotient is corrected by its remainder",
           .ops = {"Div", "Mod"},
           .rule = Divide},
          {.id = "openvino/whole-quotient",
           .versions = kVersion,
           .fault = "Div multiplies by the reciprocal, so an integer quotient may come out just too small",
           .remedy = "Before a rounding, the nearest integer if its product with the divisor is the dividend",
           .ops = {"Div"},
           .rule = DivideBeforeRounding,
           .stage = Workaround::Stage::kBeforeLegalizing},
          {.id = "openvino/integer-reduction",
           .versions = kVersion,
           .fault = "Integers are reduced in float32",
           .remedy = "CumSum, or ArgMax and GatherElements; a product is refused",
           .ops = {"ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"},
           .rule = Reduce},
          {.id = "openvino/integer-matmul",
           .versions = kVersion,
           .fault = "Integer matrices are multiplied in float32",
           .remedy = "Mul and a sum",
           .ops = {"MatMul"},
           .rule = MultiplyMatrices},
          {.id = "openvino/integer-padding",
           .versions = kVersion,
           .fault = "Pad rounds its integer to float32",
           .remedy = "Concat",
           .ops = {"Pad"},
           .rule = PadWithLargeValue},
          {.id = "openvino/narrowing-cast",
           .versions = kVersion,
           .fault = "A Cast to 8 or 16 bits inside a model does not wrap around",
           .remedy = "BitwiseAnd before it",
           .ops = {"Cast"},
           .rule = WrapBeforeCast,
           .stage = Workaround::Stage::kAfterLegalizing}};
}

}  // namespace tf2onnx::openvino
