// Simulated and real quantization. The formulas keep TensorFlow's order of operations, because a rounding error in a
// scale can move a value to the next level.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "builder/fma.h"
#include "lower/registry.h"
#include "lower/shared/axis_view.h"
#include "lower/shared/indexing.h"
#include "lower/shared/level_range.h"
#include "lower/shared/numerics.h"
#include "rewrite/sensitivity.h"
#include "schema/profile.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

// The range of the integers.
struct Levels {
  double lowest;
  double highest;

  double steps() const { return highest - lowest; }
};

struct Interval {
  Value* min;
  Value* max;
};

// How real numbers map to levels: per tensor, or per entry along an axis.
struct Grid {
  Levels levels;
  Value* step;
  Value* zero;  // The level of 0.
  std::optional<int64_t> axis;
};

Value* Clamped(Builder& b, Value* x, const Interval& range) { return b.Max(b.Min(x, range.max), range.min); }
Value* RoundHalfUp(Builder& b, Value* x) { return b.Floor(b.Add(x, 0.5)); }

// Whether QuantizeLinear and DequantizeLinear can stand for the grid, which lets runtimes use integer kernels.
bool FitsLinearOps(const Builder& b, const Value* x, const Grid& grid) {
  if (x->dtype() != DType::kFloat32 || grid.levels.steps() > 255 || !grid.step->constant()) return false;
  // Integer kernels take one grid for all of an activation.
  if (b.opset() < (grid.axis ? 13 : 10) || (grid.axis && !x->constant())) return false;
  const std::vector<double> steps = grid.step->constant()->ToDoubles();
  return std::all_of(steps.begin(), steps.end(), [](double step) { return step > 0 && std::isfinite(step); });
}

// `from_zero` holds the levels of `x` as TensorFlow rounds them, counted from the level of 0.
Value* ThroughLinearOps(Builder& b, Value* x, const Grid& grid, const Interval& range, Value* from_zero) {
  double shift = grid.levels.lowest < 0 ? -128 : 0;
  if (b.target().profile().prefers_signed_weights) {
    // Symmetric weights have the levels 1 to 255.
    shift = grid.levels.lowest == 1 && grid.levels.highest == 255 ? 128 : 0;
  }
  const DType dtype = grid.levels.lowest < shift ? DType::kInt8 : DType::kUInt8;
  const Ints dims = grid.axis ? Ints{-1} : Ints{};
  Value* step = b.Reshape(grid.step, dims);
  Value* zero = b.Cast(b.Sub(b.Reshape(grid.zero, dims), shift), dtype);
  const Attrs attrs = grid.axis ? Attrs{{"axis", NormalizeAxis(*grid.axis, x->rank())}} : Attrs{};
  if (x->constant()) {
    return b.Op("DequantizeLinear", {b.Cast(b.Add(from_zero, b.Sub(grid.zero, shift)), dtype), step, zero}, attrs);
  }
  if (IsReproducible(x)) {
    // Scaled pixels may all lie halfway between two levels, where QuantizeLinear would round otherwise.
    x = b.Mul(from_zero, step);
  } else if (grid.levels.steps() < 255) {
    x = b.Clip(x, range.min, range.max);
  }
  return b.Op("DequantizeLinear", {b.Op("QuantizeLinear", {x, step, zero}), step, zero});
}

constexpr int64_t kMostBits = 62;

double LevelCount(int64_t bits) {
  if (bits < 1 || bits > kMostBits) Refuse("num_bits is ", bits, ", which is out of range");
  return std::ldexp(1.0, static_cast<int>(bits));
}

Values FakeQuant(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Interval given = op.inputs().size() > 1
                             ? Interval{op.Input(1), op.Input(2)}
                             : Interval{b.ScalarLike(x, op.Float("min")), b.ScalarLike(x, op.Float("max"))};
  const Levels levels = {op.Bool("narrow_range") ? 1.0 : 0.0, LevelCount(op.Int("num_bits")) - 1};
  Value* span = b.Sub(given.max, given.min);
  Value* step = b.Div(span, levels.steps());
  // The range moves so that 0 falls on a level.
  Value* zero = b.Sub(levels.lowest, b.Div(given.min, step));
  zero = RoundHalfAwayFromZero(b, b.Clip(zero, levels.lowest, levels.highest));
  const Interval range = {b.Mul(b.Sub(levels.lowest, zero), step), b.Mul(b.Sub(levels.highest, zero), step)};
  Value* offset = b.Sub(Clamped(b, x, range), range.min);
  Value* first_level = b.Sub(levels.lowest, zero);
  // Each of TensorFlow's kernels has its own arithmetic, which decides the ties.
  Value* position = nullptr;
  if (op.name() == "FakeQuantWithMinMaxVars") {
    position = b.Add(b.Div(offset, step), first_level);
  } else if (IsReproducible(x)) {
    position = FusedMultiplyAdd(b, offset, b.Div(levels.steps(), span), first_level);
  } else {
    position = b.Add(b.Mul(offset, b.Div(levels.steps(), span)), first_level);
  }
  Value* from_zero = RoundHalfUp(b, position);

  Grid grid = {levels, step, zero, std::nullopt};
  if (op.name().ends_with("PerChannel")) grid.axis = -1;
  if (FitsLinearOps(b, x, grid)) return {ThroughLinearOps(b, x, grid, range, from_zero)};
  Value* result = b.Mul(from_zero, step);
  return {b.Where(b.Equal(span, 0), 0, result)};  // A range that training has not set yet.
}

std::optional<int64_t> ChannelAxis(const OpContext& op) {
  const int64_t axis = op.attrs().Int("axis", -1);
  return axis == -1 ? std::nullopt : std::optional(axis);
}

// The shape in which the ends of a range broadcast against input 0.
Value* ChannelShape(const OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const std::optional<int64_t> axis = ChannelAxis(op);
  if (!axis) return b.Vector(Ints{});
  Value* later_axes = b.ShapeOf(x, (x->has_rank() ? NormalizeAxis(*axis, x->rank()) : *axis) + 1);
  return b.Vector({-1, b.FillLike(later_axes, 1)});
}

Interval GivenRange(const OpContext& op) {
  Value* shape = ChannelShape(op);
  return {op.builder().Reshape(op.Input(1), shape), op.builder().Reshape(op.Input(2), shape)};
}

Interval MeasuredRange(const OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const std::optional<int64_t> axis = ChannelAxis(op);
  const auto measure = [&](const char* reduction) {
    if (!axis) return b.Assume(b.Op(reduction, {x}, {{"keepdims", 0}}), {});
    if (!x->has_rank()) {
      Value* extremes = b.Reduce(reduction, AxisView(b, x, b.Int(*axis)).Enter(x), {0, 2});
      return b.Reshape(extremes, ChannelShape(op));
    }
    Ints others = Iota(0, x->rank());
    std::erase(others, NormalizeAxis(*axis, x->rank()));
    return b.Reduce(reduction, x, others, true);
  };
  return {measure("ReduceMin"), measure("ReduceMax")};
}

// The largest factor that keeps `bound` within `level`.
Value* ScaleLimit(Builder& b, const Operand& level, Value* bound) {
  Value* is_limiting = b.Greater(b.Mul(bound, level), 0);
  return b.Where(is_limiting, b.Div(level, bound), HighestOf(bound->dtype()));
}

// The lowest and highest level of a QuantizeAndDequantize node, in float64.
Interval SimulatedLevels(OpContext& op) {
  Builder& b = op.builder();
  const Operand bits = op.inputs().size() > 3 ? IntInput(op, 3) : Operand(op.Int("num_bits"));
  Value* count = nullptr;
  if (bits.value == nullptr) {
    count = b.Scalar(DType::kFloat64, LevelCount(bits.integer));
  } else {
    // Runtimes do not promise an exact Pow.
    std::vector<double> counts = {1};
    for (int64_t i = 1; i <= kMostBits; ++i) counts.push_back(LevelCount(i));
    count = b.Gather(FloatVector(b, DType::kFloat64, counts), bits);
  }
  if (!op.Bool("signed_input")) return {b.ScalarLike(count, 0), b.Sub(count, 1)};
  Value* half = b.Div(count, 2);
  return {b.Sub(op.Bool("narrow_range") ? 1 : 0, half), b.Sub(half, 1)};
}

Values QuantizeAndDequantize(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Interval levels = SimulatedLevels(op);
  Value* lowest = b.Cast(levels.min, x->dtype());
  Value* highest = b.Cast(levels.max, x->dtype());
  const bool is_given = op.Bool("range_given");
  Interval range = is_given ? GivenRange(op) : MeasuredRange(op);

  // The end of the range that needs the smaller scale stays, and the other moves outward.
  Value* min_scale = ScaleLimit(b, lowest, range.min);
  Value* max_scale = ScaleLimit(b, highest, range.max);
  Value* min_stays = b.Less(min_scale, max_scale);
  Value* min_step = b.Div(range.min, lowest);
  Value* step = b.Where(min_stays, min_step, b.Div(range.max, highest));
  range = {b.Where(min_stays, range.min, b.Mul(step, lowest)), b.Where(min_stays, b.Mul(step, highest), range.max)};
  Value* scale = b.Min(min_scale, max_scale);
  Value* scaled = b.Mul(is_given ? Clamped(b, x, range) : x, scale);
  const bool rounds_to_even = op.attrs().String("round_mode", "HALF_TO_EVEN") == "HALF_TO_EVEN";
  Value* quantized = rounds_to_even ? b.Op("Round", {scaled}) : RoundHalfUp(b, scaled);

  if (rounds_to_even && levels.min->constant() && levels.max->constant()) {
    const Levels known = {levels.min->ConstantScalar().value(), levels.max->ConstantScalar().value()};
    const Grid grid = {known, step, b.FillLike(step, 0), ChannelAxis(op)};
    if (FitsLinearOps(b, x, grid)) return {ThroughLinearOps(b, x, grid, range, quantized)};
  }
  return {b.Mul(quantized, step)};
}

Levels LevelsOf(const OpContext& op, DType dtype) {
  const bool is_narrow = op.String("mode") == "SCALED" && op.Bool("narrow_range");
  return {LowestOf(dtype) + (is_narrow ? 1 : 0), HighestOf(dtype)};
}

Values Quantize(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const DType dtype = op.OutputType();
  const Levels levels = LevelsOf(op, dtype);
  const std::string& mode = op.String("mode");
  const auto wide = [&](Value* value) { return b.Cast(value, DType::kFloat64); };

  // The range grows to hold 0, and to have some width.
  const Interval given = GivenRange(op);
  Value* size = b.Max(b.Abs(given.min), 1);
  Value* least_width = b.Mul(b.Max(size, b.Abs(given.max)), op.Float("ensure_minimum_range"));
  Interval range = {b.Min(given.min, 0), nullptr};
  range.max = b.Max(b.Max(given.max, b.Add(range.min, least_width)), 0);

  Value* quantized = nullptr;
  if (mode == "SCALED") {
    Value* min_scale = ScaleLimit(b, levels.lowest, range.min);
    Value* scale = b.Min(min_scale, ScaleLimit(b, levels.highest, range.max));
    range = {b.Div(levels.lowest, scale), b.Div(levels.highest, scale)};
    Value* scaled = b.Mul(Clamped(b, x, range), scale);
    quantized = op.String("round_mode") == "HALF_TO_EVEN" ? b.Op("Round", {scaled}) : RoundHalfAwayFromZero(b, scaled);
  } else {
    Value* scale = b.Cast(b.Div(levels.steps(), wide(b.Sub(range.max, range.min))), x->dtype());
    if (mode == "MIN_FIRST") {
      Value* first = b.Sub(RoundHalfAwayFromZero(b, b.Mul(range.min, scale)), levels.lowest);
      quantized = b.Sub(RoundHalfAwayFromZero(b, b.Mul(x, scale)), first);
    } else {
      Value* offset = b.Sub(Clamped(b, x, range), range.min);
      const bool is_signed = levels.lowest < 0;
      Value* position = FusedMultiplyAdd(b, offset, scale, b.ScalarLike(x, is_signed ? levels.lowest : 0.5));
      quantized = is_signed ? RoundHalfAwayFromZero(b, position) : b.Floor(position);
    }
  }
  if (WidthOf(dtype) > 2) quantized = wide(quantized);
  const Ints dims = ChannelAxis(op) ? Ints{-1} : Ints{};
  return {b.Cast(b.Clip(quantized, levels.lowest, levels.highest), dtype), b.Reshape(range.min, dims),
          b.Reshape(range.max, dims)};
}

Values Dequantize(OpContext& op) {
  Builder& b = op.builder();
  const Levels levels = LevelsOf(op, op.Input(0)->dtype());
  const Interval range = GivenRange(op);
  const std::string& mode = op.String("mode");
  if (mode == "MIN_FIRST") {
    if (ChannelAxis(op)) Refuse("TensorFlow takes no axis in the mode MIN_FIRST");
    const LevelRange grid = {op.Input(0)->dtype(), range.min, range.max};
    return {b.Cast(MapLevels(b, op.Input(0), [&](Value* x) { return grid.ToRealInFloat32(b, x); }), op.OutputType())};
  }
  Value* x = b.Cast(op.Input(0), DType::kFloat32);
  if (mode == "SCALED") {
    Value* step = b.Div(range.max, levels.highest);
    if (levels.lowest != 0) step = b.Max(step, b.Div(range.min, levels.lowest));
    return {b.Cast(b.Mul(x, step), op.OutputType())};
  }
  Value* step = b.Div(b.Sub(range.max, range.min), levels.steps());
  return {b.Cast(b.Add(b.Mul(b.Sub(x, levels.lowest), step), range.min), op.OutputType())};
}

}  // namespace

void RegisterQuantizationOps(Registry& registry) {
  const std::string linear = "With a constant range and up to 8 bits, it becomes QuantizeLinear and DequantizeLinear.";
  const std::string ties = " Ties round as in TensorFlow up to the first layer with weights, and to even after it.";
  const std::string fused = " An integer kernel that a runtime puts between two pairs may be off by one level.";
  registry.Add({"FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"}, FakeQuant).Limits(linear + ties + fused);
  registry.Add("FakeQuantWithMinMaxVarsPerChannel", FakeQuant)
      .Limits("Weights of up to 8 bits become integers behind DequantizeLinear.");
  registry.Add({"QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"}, QuantizeAndDequantize)
      .Limits(linear + ties + fused);
  registry.Add("QuantizeV2", Quantize);
  registry.Add("Dequantize", Dequantize);
}

}  // namespace tf2onnx
