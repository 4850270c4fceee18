// Ops on complex numbers, in terms of their real and imaginary parts.

#include "lower/shared/complex.h"

#include <absl/strings/str_split.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lower/registry.h"
#include "lower/shared/numerics.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

Parts InputParts(const OpContext& op, int64_t index) { return ComplexParts(op.builder(), op.Input(index)); }

Handler OnParts(Parts (*function)(Builder&, const Parts&)) {
  return [function](OpContext& op) -> Values {
    return {MakeComplex(op.builder(), function(op.builder(), InputParts(op, 0)))};
  };
}

Handler OnParts(Parts (*function)(Builder&, const Parts&, const Parts&)) {
  return [function](OpContext& op) -> Values {
    const Parts z = InputParts(op, 0);
    return {MakeComplex(op.builder(), function(op.builder(), z, InputParts(op, 1)))};
  };
}

// Lowers `name` as a real op, on one part of each complex input.
Values LowerPart(const OpContext& op, const std::string& name, Value* Parts::* part) {
  Values inputs = op.inputs();
  for (Value*& input : inputs) {
    if (input && IsComplex(input->dtype())) input = ComplexParts(op.builder(), input).*part;
  }
  std::vector<DType> types;
  for (size_t i = 0; i < op.output_count(); ++i) types.push_back(PartType(op.OutputType(i)));
  Attrs attrs;
  for (const auto& [attr_name, attr] : op.attrs()) {
    if (const auto* dtype = attr.GetIf<DType>()) attrs.Set(attr_name, PartType(*dtype));
  }
  return op.LowerAs(name, inputs, attrs, types);
}

// These are linear in their complex inputs, or read only their shapes.
constexpr std::string_view kPartByPartOps =
    "Add AddV2 AddN Sub Neg BiasAdd Sum Mean Cumsum Select SelectV2 Shape ShapeN Size Rank Reshape ExpandDims Squeeze "
    "Transpose Tile Fill ZerosLike BroadcastTo Concat ConcatV2 Pack Unpack Split SplitV Slice StridedSlice Pad PadV2 "
    "MirrorPad Reverse ReverseV2 ReverseSequence Roll Gather GatherV2 GatherNd OneHot ScatterNd TensorScatterUpdate "
    "TensorScatterAdd TensorScatterSub SegmentSum UnsortedSegmentSum Diag DiagPart MatrixBandPart MatrixDiagV3 "
    "MatrixDiagPartV3 MatrixSetDiagV3 DepthToSpace SpaceToDepth";

Values PartByPart(OpContext& op) {
  Values results = LowerPart(op, op.name(), &Parts::re);
  if (!IsComplex(op.OutputType())) return results;
  const Values imaginary = LowerPart(op, op.name(), &Parts::im);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i] && IsComplex(op.OutputType(i))) results[i] = MakeComplex(op.builder(), {results[i], imaginary[i]});
  }
  return results;
}

bool IsZero(const Value* x) {
  const Tensor* tensor = x->constant();
  if (const Node* fill = x->ProducerIf("ConstantOfShape"); fill && fill->attrs().Has("value")) {
    tensor = &fill->attrs().TensorValue("value");
  }
  return tensor && tensor->UniformValue() == 0.0;
}

// Extends a bilinear function to complex numbers. A factor that is real, as masks and scales are, halves the work.
Parts Product(Builder& b, const Parts& z, const Parts& w, const std::function<Value*(Value*, Value*)>& times) {
  if (IsZero(w.im)) return {times(z.re, w.re), times(z.im, w.re)};
  if (IsZero(z.im)) return {times(z.re, w.re), times(z.re, w.im)};
  const Values terms = {times(z.re, w.re), times(z.im, w.im), times(z.re, w.im), times(z.im, w.re)};
  return {b.Sub(terms[0], terms[1]), b.Add(terms[2], terms[3])};
}

Parts Conj(Builder& b, const Parts& z) { return {z.re, IsZero(z.im) ? z.im : b.Neg(z.im)}; }

Parts Mul(Builder& b, const Parts& z, const Parts& w) {
  return Product(b, z, w, [&](Value* x, Value* y) { return b.Mul(x, y); });
}

Parts DividedByReal(Builder& b, const Parts& z, Value* divisor) { return {b.Div(z.re, divisor), b.Div(z.im, divisor)}; }

Value* SquaredAbs(Builder& b, const Parts& z) {
  Value* re_squared = Square(b, z.re);
  return b.Add(re_squared, Square(b, z.im));
}

// The squares must neither overflow nor vanish. float64 holds those of float32, and powers of two scale exactly.
Value* Abs(Builder& b, const Parts& z) {
  if (z.re->dtype() == DType::kFloat32) {
    const DType wide = b.target().runtime() == Runtime::kTensorRt ? DType::kFloat32 : DType::kFloat64;
    return b.Cast(b.Sqrt(SquaredAbs(b, {b.Cast(z.re, wide), b.Cast(z.im, wide)})), DType::kFloat32);
  }
  Value* re_size = b.Abs(z.re);
  Value* size = b.Max(re_size, b.Abs(z.im));
  Value* scale = b.Where(b.Less(size, 0x1p-400), 0x1p-600, b.ScalarLike(size, 1));
  scale = b.Where(b.Greater(size, 0x1p400), 0x1p600, scale);
  return b.Mul(b.Sqrt(SquaredAbs(b, DividedByReal(b, z, scale))), scale);
}

Parts Div(Builder& b, const Parts& z, const Parts& w) {
  if (IsZero(w.im)) return DividedByReal(b, z, w.re);
  // Scaling the divisor first keeps its square in range.
  Value* re_size = b.Abs(w.re);
  Value* scale = b.Max(re_size, b.Abs(w.im));
  const Parts unit = DividedByReal(b, w, scale);
  const Parts product = Mul(b, z, Conj(b, unit));
  return DividedByReal(b, product, b.Mul(SquaredAbs(b, unit), scale));
}

Value* AreEqual(Builder& b, const Parts& z, const Parts& w) {
  Value* same_re = b.Equal(z.re, w.re);
  return b.And(same_re, b.Equal(z.im, w.im));
}

Parts RealNumber(Builder& b, const Parts& like, double number) {
  return {b.ScalarLike(like.re, number), b.ScalarLike(like.re, 0)};
}

Parts ZeroWhereZero(Builder& b, const Parts& guard, const Parts& z) {
  Value* is_zero = AreEqual(b, guard, RealNumber(b, guard, 0));
  return {b.Where(is_zero, 0, z.re), b.Where(is_zero, 0, z.im)};
}

Parts DivNoNan(Builder& b, const Parts& z, const Parts& w) { return ZeroWhereZero(b, w, Div(b, z, w)); }
Parts Reciprocal(Builder& b, const Parts& z) { return Div(b, RealNumber(b, z, 1), z); }
Parts Squared(Builder& b, const Parts& z) { return Mul(b, z, z); }
Parts Sign(Builder& b, const Parts& z) { return ZeroWhereZero(b, z, DividedByReal(b, z, Abs(b, z))); }

Value* Separable(Builder& b, const Parts& z, const char* of_re, const char* of_im) {
  Value* factor = b.Op(of_re, {z.re});
  return b.Mul(factor, b.Op(of_im, {z.im}));
}

Parts Exp(Builder& b, const Parts& z) { return {Separable(b, z, "Exp", "Cos"), Separable(b, z, "Exp", "Sin")}; }

Parts Sinh(Builder& b, const Parts& z) { return {Separable(b, z, "Sinh", "Cos"), Separable(b, z, "Cosh", "Sin")}; }

Parts Cosh(Builder& b, const Parts& z) { return {Separable(b, z, "Cosh", "Cos"), Separable(b, z, "Sinh", "Sin")}; }

// The addition formula, which unlike sinh / cosh does not overflow.
Parts Tanh(Builder& b, const Parts& z) {
  const Parts terms = {b.Op("Tanh", {z.re}), b.Op("Tan", {z.im})};
  return Div(b, terms, {b.ScalarLike(z.re, 1), b.Mul(terms.re, terms.im)});
}

// Swapping the parts mirrors the plane in its diagonal, which turns hyperbolic functions into circular ones.
Parts Swapped(const Parts& z) { return {z.im, z.re}; }
Parts Sin(Builder& b, const Parts& z) { return Swapped(Sinh(b, Swapped(z))); }
Parts Cos(Builder& b, const Parts& z) { return Conj(b, Cosh(b, Swapped(z))); }
Parts Tan(Builder& b, const Parts& z) { return Swapped(Tanh(b, Swapped(z))); }

Parts Log(Builder& b, const Parts& z) { return {b.Log(Abs(b, z)), Atan2(b, z.im, z.re)}; }

Parts Sqrt(Builder& b, const Parts& z) {
  Value* radius = Abs(b, z);
  Value* larger = b.Sqrt(b.Mul(b.Add(radius, b.Abs(z.re)), 0.5));
  Value* quotient = b.Div(b.Mul(b.Abs(z.im), 0.5), larger);
  Value* smaller = b.Where(b.Equal(larger, 0), 0, quotient);
  Value* is_left = b.Less(z.re, 0);
  Value* height = b.Where(is_left, larger, smaller);
  Value* depth = b.Neg(height);
  return {b.Where(is_left, smaller, larger), b.Where(HasSignBit(b, z.im), depth, height)};
}

Parts Rsqrt(Builder& b, const Parts& z) { return Reciprocal(b, Sqrt(b, z)); }

Parts Pow(Builder& b, const Parts& z, const Parts& w) {
  const Parts power = ZeroWhereZero(b, z, Exp(b, Mul(b, Log(b, z), w)));
  return {b.Where(AreEqual(b, w, RealNumber(b, w, 0)), 1, power.re), power.im};
}

Values Complex(OpContext& op) {
  Builder& b = op.builder();
  Value* re = op.Input(0);
  Value* im = op.Input(1);
  if (re->has_rank() && re->type() == im->type()) return {MakeComplex(b, {re, im})};
  re = b.Expand(re, b.ShapeOf(im));
  return {MakeComplex(b, {re, IsZero(im) ? b.FillLike(re, 0) : b.Expand(im, b.ShapeOf(re))})};
}

Values Cast(OpContext& op) {
  Builder& b = op.builder();
  const DType dtype = PartType(op.OutputType());
  if (!IsComplex(op.Input(0)->dtype())) return {MakeComplex(b, ComplexParts(b, b.Cast(op.Input(0), dtype)))};
  const Parts z = InputParts(op, 0);
  if (!IsComplex(op.OutputType())) return {b.Cast(z.re, dtype)};
  return {MakeComplex(b, {b.Cast(z.re, dtype), b.Cast(z.im, dtype)})};
}

Values OnesLike(OpContext& op) {
  Builder& b = op.builder();
  return {MakeComplex(b, ComplexParts(b, b.FillLike(InputParts(op, 0).re, 1)))};
}

Values Equality(OpContext& op) {
  Value* re = LowerPart(op, op.name(), &Parts::re).front();
  Value* im = LowerPart(op, op.name(), &Parts::im).front();
  return {op.name() == "Equal" ? op.builder().And(re, im) : op.builder().Or(re, im)};
}

Values ConjugateTranspose(OpContext& op) {
  const Parts transposed = {LowerPart(op, "Transpose", &Parts::re)[0], LowerPart(op, "Transpose", &Parts::im)[0]};
  return {MakeComplex(op.builder(), Conj(op.builder(), transposed))};
}

Values Contraction(OpContext& op) {
  if (op.inputs().size() == 1) return PartByPart(op);
  Builder& b = op.builder();
  const auto operand = [&](int64_t index, const char* adjoint) {
    return op.attrs().Bool(adjoint, false) ? Conj(b, InputParts(op, index)) : InputParts(op, index);
  };
  const auto times = [&](Value* x, Value* y) { return op.LowerAs(op.name(), {x, y}, {}, {x->dtype()}).front(); };
  const Parts left = operand(0, "adj_x");
  return {MakeComplex(b, Product(b, left, operand(1, "adj_y"), times))};
}

}  // namespace

void RegisterComplexOps(Registry& registry) {
  for (const std::string_view op : absl::StrSplit(kPartByPartOps, ' ')) {
    registry.AddComplex(op, PartByPart);
  }
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum"}) {
    registry.AddComplex(op, Contraction);
  }
  registry.AddComplex("Complex", Complex);
  registry.AddComplex("Real", [](OpContext& op) -> Values { return {InputParts(op, 0).re}; });
  registry.AddComplex("Imag", [](OpContext& op) -> Values { return {InputParts(op, 0).im}; });
  registry.AddComplex("ComplexAbs", [](OpContext& op) -> Values { return {Abs(op.builder(), InputParts(op, 0))}; })
      .Limits("With --target tensorrt, which lacks float64, a magnitude must lie within 1e-19 and 1e19, or be zero.");
  registry.AddComplex("Angle", [](OpContext& op) -> Values {
    const Parts z = InputParts(op, 0);
    return {Atan2(op.builder(), z.im, z.re)};
  });
  registry.AddComplex("Cast", Cast);
  registry.AddComplex("OnesLike", OnesLike);
  registry.AddComplex("Equal", Equality);
  registry.AddComplex("NotEqual", Equality);
  registry.AddComplex("Conj", OnParts(Conj));
  registry.AddComplex("Mul", OnParts(Mul));
  registry.AddComplex("Div", OnParts(Div));
  registry.AddComplex("RealDiv", OnParts(Div));
  registry.AddComplex("DivNoNan", OnParts(DivNoNan));
  registry.AddComplex("Reciprocal", OnParts(Reciprocal));
  registry.AddComplex("Square", OnParts(Squared));
  registry.AddComplex("Sign", OnParts(Sign));
  registry.AddComplex("Exp", OnParts(Exp));
  registry.AddComplex("Log", OnParts(Log));
  registry.AddComplex("Sqrt", OnParts(Sqrt));
  registry.AddComplex("Rsqrt", OnParts(Rsqrt));
  registry.AddComplex("Sin", OnParts(Sin));
  registry.AddComplex("Cos", OnParts(Cos));
  registry.AddComplex("Tan", OnParts(Tan));
  registry.AddComplex("Sinh", OnParts(Sinh));
  registry.AddComplex("Cosh", OnParts(Cosh));
  registry.AddComplex("Tanh", OnParts(Tanh));
  registry.AddComplex("Pow", OnParts(Pow));
  registry.AddComplex("ConjugateTranspose", ConjugateTranspose);
  registry.Add("ConjugateTranspose", [](OpContext& op) { return op.LowerAs("Transpose", op.inputs()); });
}

}  // namespace tf2onnx
