// Casts, and ops on the bits of numbers.

#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "lower/registry.h"
#include "lower/shared/complex.h"
#include "lower/shared/numerics.h"

namespace tf2onnx {
namespace {

int BitsOf(DType dtype) { return 8 * WidthOf(dtype); }

DType IntegerLike(DType dtype, DType narrowest) {
  return static_cast<DType>(static_cast<int>(narrowest) + std::countr_zero(static_cast<unsigned>(WidthOf(dtype))));
}
DType UnsignedLike(DType dtype) { return IntegerLike(dtype, DType::kUInt8); }
DType SignedLike(DType dtype) { return IntegerLike(dtype, DType::kInt8); }

int64_t PowerOfTwo(int exponent) { return static_cast<int64_t>(uint64_t{1} << exponent); }

// The fields of an IEEE 754 type.
struct FloatFormat {
  explicit FloatFormat(DType dtype)
      : one(PowerOfTwo(MantissaBits(dtype))),
        top_exponent(PowerOfTwo(BitsOf(dtype) - MantissaBits(dtype) - 1) - 1),
        sign(static_cast<int64_t>(~uint64_t{0} << (BitsOf(dtype) - 1))) {}

  // The float64 factor that an exponent field stands for. Runtimes do not promise an exact Pow.
  Value* Scale(Builder& b, Value* exponent) const {
    const int bias = static_cast<int>(top_exponent / 2);
    std::vector<double> scales = {std::ldexp(1.0, 1 - bias)};
    for (int field = 1; field < top_exponent; ++field) scales.push_back(std::ldexp(1.0, field - bias));
    scales.push_back(kInfinity);
    return b.Gather(FloatVector(b, DType::kFloat64, scales), exponent);
  }

  int64_t one;           // The lowest bit of the exponent field.
  int64_t top_exponent;  // That of infinities and NaN.
  int64_t sign;          // The sign bit, extended to 64 bits.
};

// The bits of `x`, as an integer of the same width.
Value* ToBits(Builder& b, Value* x) {
  if (IsInteger(x->dtype())) return x;
  const FloatFormat format(x->dtype());
  const int64_t bias = format.top_exponent / 2;
  Value* wide = b.Cast(x, DType::kFloat64);
  Value* is_finite = b.Less(b.Abs(wide), kInfinity);
  Value* magnitude = b.Where(is_finite, b.Abs(wide), 0);
  // Rounding the logarithm gives the exponent or the next one, despite its error.
  Value* estimate = b.Add(b.Mul(b.Log(magnitude), std::numbers::log2e), static_cast<double>(bias) + 0.5);
  Value* exponent = b.Int64(b.Clip(estimate, 2, format.top_exponent - 1));
  exponent = b.Sub(exponent, b.Int64(b.Less(magnitude, format.Scale(b, exponent))));
  Value* significand = b.Int64(b.Mul(b.Div(magnitude, format.Scale(b, exponent)), format.one));
  Value* finite = b.Add(b.Mul(b.Sub(exponent, 1), format.one), significand);
  const int64_t infinity = format.top_exponent * format.one;
  Value* special = b.Where(b.Op("IsNaN", {wide}), infinity + format.one / 2, infinity);
  Value* bits = b.Where(is_finite, finite, special);
  return b.Cast(b.Add(bits, b.Where(HasSignBit(b, wide), format.sign, 0)), SignedLike(x->dtype()));
}

Value* FromBits(Builder& b, Value* bits, DType dtype) {
  if (IsInteger(dtype)) return b.Cast(bits, dtype);
  const FloatFormat format(dtype);
  bits = b.Int64(b.Cast(bits, SignedLike(dtype)));
  Value* is_negative = b.Less(bits, 0);
  bits = b.Sub(bits, b.Where(is_negative, format.sign, 0));
  Value* exponent = b.Div(bits, format.one);
  Value* fraction = b.Div(b.Cast(b.Sub(bits, b.Mul(exponent, format.one)), DType::kFloat64), format.one);
  Value* significand = b.Add(fraction, b.Cast(b.Greater(exponent, 0), DType::kFloat64));
  Value* magnitude = b.Mul(significand, format.Scale(b, exponent));
  magnitude = b.Where(b.Greater(bits, format.top_exponent * format.one), kNotANumber, magnitude);
  return b.Cast(b.Mul(magnitude, b.Where(is_negative, b.ScalarLike(magnitude, -1), 1)), dtype);
}

// What each `narrow` piece of a `wide` integer is worth, lowest first.
Value* PlaceValues(Builder& b, DType wide, DType narrow) {
  Ints values;
  for (int bit = 0; bit < BitsOf(wide); bit += BitsOf(narrow)) values.push_back(PowerOfTwo(bit));
  return b.Vector(values);
}

// Adds a last axis that holds the pieces of each integer.
Value* SplitBits(Builder& b, Value* bits, DType narrow) {
  Value* column = b.Unsqueeze(b.Int64(bits), {-1});
  return b.Cast(b.FloorDiv(column, PlaceValues(b, bits->dtype(), narrow)), UnsignedLike(narrow));
}

Value* SumOfLastAxis(Builder& b, Value* x) { return b.Reduce("ReduceSum", x, {x->has_rank() ? x->rank() - 1 : -1}); }

Values Bitcast(OpContext& op) {
  Builder& b = op.builder();
  const DType from = op.Input(0)->dtype();
  const DType to = op.OutputType();
  if (from == to) return {op.Input(0)};
  if (!(IsInteger(from) || IsFloat(from)) || !(IsInteger(to) || IsFloat(to))) {
    Refuse("a bitcast from ", from, " to ", to, " is not supported");
  }
  Value* bits = ToBits(b, op.Input(0));
  if (WidthOf(to) < WidthOf(from)) bits = SplitBits(b, bits, to);
  if (WidthOf(to) > WidthOf(from)) {
    Value* pieces = b.Int64(b.Cast(bits, UnsignedLike(from)));
    bits = SumOfLastAxis(b, b.Mul(pieces, PlaceValues(b, to, from)));
  }
  return {FromBits(b, bits, to)};
}

// A complex number is stored as its two parts.
Values ComplexBitcast(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const DType from = x->dtype();
  const DType to = op.OutputType();
  if (from == to) return {x};
  if (IsComplex(from)) {
    x = Interleave(b, ComplexParts(b, x));
  } else if (WidthOf(from) < WidthOf(PartType(to))) {
    x = b.Reshape(x, {b.ShapeOf(x, 0, -1), 2, WidthOf(PartType(to)) / WidthOf(from)});
  }
  x = op.LowerAs("Bitcast", {x}, {}, {PartType(to)})[0];
  if (IsComplex(to)) return {MakeComplex(b, Deinterleave(b, x))};
  if (WidthOf(to) >= WidthOf(PartType(from))) return {x};
  return {b.Reshape(x, {b.ShapeOf(x, 0, -2), WidthOf(from) / WidthOf(to)})};
}

Values Cast(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const DType to = op.OutputType();
  const int dropped = IsFloat(x->dtype()) && IsFloat(to) ? MantissaBits(x->dtype()) - MantissaBits(to) : 0;
  if (dropped > 0 && op.attrs().Bool("Truncate", false)) {
    Value* bits = ToBits(b, x);
    x = FromBits(b, b.Sub(bits, b.FloorMod(bits, PowerOfTwo(dropped))), x->dtype());
  }
  return {b.Cast(x, to)};
}

// ONNX shifts only unsigned integers. TensorFlow clamps the count.
Value* Shift(Builder& b, Value* x, Value* count, const char* direction) {
  const DType bits = UnsignedLike(x->dtype());
  count = b.Cast(b.Clip(count, 0, BitsOf(bits) - 1), bits);
  return b.Cast(b.Binary("BitShift", b.Cast(x, bits), count, {{"direction", direction}}), x->dtype());
}

Value* LeftShift(Builder& b, Value* x, Value* count) { return Shift(b, x, count, "LEFT"); }

// Inverting a negative number before and after shifts ones in.
Value* RightShift(Builder& b, Value* x, Value* count) {
  if (IsUnsignedInteger(x->dtype())) return Shift(b, x, count, "RIGHT");
  Value* is_negative = b.Less(x, 0);
  const auto invert_negatives = [&](Value* value) { return b.Where(is_negative, b.Sub(-1, value), value); };
  return invert_negatives(Shift(b, invert_negatives(x), count, "RIGHT"));
}

Value* PopulationCount(Builder& b, Value* x) {
  Ints counts;
  for (unsigned byte = 0; byte < 256; ++byte) counts.push_back(std::popcount(byte));
  Value* table = b.Constant(Tensor::FromInts(DType::kInt32, {256}, counts));
  return b.Cast(SumOfLastAxis(b, b.Gather(table, b.Int64(SplitBits(b, x, DType::kUInt8)))), DType::kUInt8);
}

}  // namespace

void RegisterBitsOps(Registry& registry) {
  registry.Add("Cast", Cast);
  registry.Add("Bitcast", Bitcast).Limits("A NaN loses its sign and payload.");
  registry.AddComplex("Bitcast", ComplexBitcast);
  for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) registry.Add(op, Direct(op));
  registry.Add("Invert", Direct("BitwiseNot"));
  registry.Add("LeftShift", Binary(LeftShift));
  registry.Add("RightShift", Binary(RightShift));
  registry.Add("PopulationCount", Unary(PopulationCount));
}

}  // namespace tf2onnx
