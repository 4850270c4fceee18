// Elementwise functions of complex numbers.

#include "lower/registry.h"
#include "lower/shared/complex_arithmetic.h"
#include "lower/shared/numerics.h"

namespace tf2onnx {
namespace {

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

Parts DivNoNan(Builder& b, const Parts& z, const Parts& w) { return ZeroWhereZero(b, w, Div(b, z, w)); }
Parts Reciprocal(Builder& b, const Parts& z) { return Div(b, RealNumber(b, z, 1), z); }
Parts Squared(Builder& b, const Parts& z) { return Mul(b, z, z); }
Parts Sign(Builder& b, const Parts& z) { return ZeroWhereZero(b, z, DividedByReal(b, z, Abs(b, z))); }

Parts OnePlus(Builder& b, const Parts& z) { return {b.Add(z.re, 1), z.im}; }
Parts OneMinus(Builder& b, const Parts& z) { return {b.Sub(1, z.re), b.Neg(z.im)}; }
Parts Scaled(Builder& b, const Parts& z, double factor) { return {b.Mul(z.re, factor), b.Mul(z.im, factor)}; }

Value* Separable(Builder& b, const Parts& z, const char* of_re, const char* of_im) {
  Value* factor = b.Op(of_re, {z.re});
  Value* wave = b.Op(of_im, {z.im});
  Value* product = b.Mul(factor, wave);
  // A real argument has a real result, even one that overflows.
  return std::string_view(of_im) == "Sin" ? b.Where(b.Equal(z.im, 0), wave, product) : product;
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
  const Parts power = Exp(b, Mul(b, Log(b, z), w));
  Value* is_zero = AreEqual(b, z, RealNumber(b, z, 0));
  Value* vanishes = b.And(is_zero, b.Greater(w.re, 0));
  return {b.Where(vanishes, 0, power.re), b.Where(vanishes, 0, power.im)};
}

// exp(x) cos(y) - 1, without cancellation near zero.
Parts ExpMinusOne(Builder& b, const Parts& z) {
  Value* versine = b.Mul(Square(b, b.Op("Sin", {b.Mul(z.im, 0.5)})), 2);
  Value* growth = Expm1(b, z.re);
  return {b.Sub(b.Mul(growth, b.Op("Cos", {z.im})), versine), Separable(b, z, "Exp", "Sin")};
}

Parts LogOfOnePlus(Builder& b, const Parts& z) {
  const Parts plain = Log(b, OnePlus(b, z));
  Value* square = SquaredAbs(b, z);
  Value* near_zero = b.Mul(Log1p(b, b.Add(b.Mul(z.re, 2), square)), 0.5);
  return {b.Where(b.Less(square, 0.25), near_zero, plain.re), plain.im};
}

Parts Sigmoid(Builder& b, const Parts& z) { return Scaled(b, OnePlus(b, Tanh(b, Scaled(b, z, 0.5))), 0.5); }

// The inverse functions are Kahan's formulas, which keep the signs of zeros along the branch cuts.
Parts Asin(Builder& b, const Parts& z) {
  const Parts below = Sqrt(b, OneMinus(b, z));
  const Parts above = Sqrt(b, OnePlus(b, z));
  return {Atan2(b, z.re, Mul(b, below, above).re), b.Op("Asinh", {Mul(b, Conj(b, below), above).im})};
}

Parts Acos(Builder& b, const Parts& z) {
  const Parts below = Sqrt(b, OneMinus(b, z));
  const Parts above = Sqrt(b, OnePlus(b, z));
  return {b.Mul(Atan2(b, below.re, above.re), 2), b.Op("Asinh", {Mul(b, Conj(b, above), below).im})};
}

Parts Acosh(Builder& b, const Parts& z) {
  const Parts angle = Acos(b, z);
  Value* opposite = b.Neg(angle.re);
  return {b.Abs(angle.im), b.Where(HasSignBit(b, z.im), opposite, angle.re)};
}

Parts Atanh(Builder& b, const Parts& z) {
  const Parts above = LogOfOnePlus(b, z);
  return Scaled(b, Sub(b, above, LogOfOnePlus(b, Scaled(b, z, -1))), 0.5);
}

Parts Asinh(Builder& b, const Parts& z) { return Swapped(Asin(b, Swapped(z))); }
Parts Atan(Builder& b, const Parts& z) { return Swapped(Atanh(b, Swapped(z))); }

Parts MulNoNan(Builder& b, const Parts& z, const Parts& w) { return ZeroWhereZero(b, w, Mul(b, z, w)); }
Parts Xdivy(Builder& b, const Parts& z, const Parts& w) { return ZeroWhereZero(b, z, Div(b, z, w)); }
Parts Xlogy(Builder& b, const Parts& z, const Parts& w) { return MulNoNan(b, Log(b, w), z); }
Parts Xlog1py(Builder& b, const Parts& z, const Parts& w) { return MulNoNan(b, LogOfOnePlus(b, w), z); }

Parts SquaredDifference(Builder& b, const Parts& z, const Parts& w) {
  return ComplexParts(b, SquaredAbs(b, Sub(b, z, w)));
}

// The gradient ops take the function's result first. Only those of the roots conjugate it.
Parts SigmoidGrad(Builder& b, const Parts& y, const Parts& gradient) {
  return Mul(b, gradient, Mul(b, y, OneMinus(b, y)));
}

Parts TanhGrad(Builder& b, const Parts& y, const Parts& gradient) {
  return Mul(b, gradient, OneMinus(b, Squared(b, y)));
}

Parts SqrtGrad(Builder& b, const Parts& y, const Parts& gradient) {
  return Scaled(b, Div(b, gradient, Conj(b, y)), 0.5);
}

Parts RsqrtGrad(Builder& b, const Parts& y, const Parts& gradient) {
  return Scaled(b, Mul(b, gradient, Conj(b, Mul(b, y, Squared(b, y)))), -0.5);
}

}  // namespace

void RegisterComplexFunctionsOps(Registry& registry) {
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
  registry.AddComplex("Inv", OnParts(Reciprocal));
  registry.AddComplex("Expm1", OnParts(ExpMinusOne));
  registry.AddComplex("Log1p", OnParts(LogOfOnePlus));
  registry.AddComplex("Sigmoid", OnParts(Sigmoid));
  registry.AddComplex("Asin", OnParts(Asin));
  registry.AddComplex("Acos", OnParts(Acos));
  registry.AddComplex("Atan", OnParts(Atan));
  registry.AddComplex("Asinh", OnParts(Asinh));
  registry.AddComplex("Acosh", OnParts(Acosh));
  registry.AddComplex("Atanh", OnParts(Atanh));
  registry.AddComplex("MulNoNan", OnParts(MulNoNan));
  registry.AddComplex("Xdivy", OnParts(Xdivy));
  registry.AddComplex("Xlogy", OnParts(Xlogy));
  registry.AddComplex("Xlog1py", OnParts(Xlog1py));
  registry.AddComplex("SquaredDifference", OnParts(SquaredDifference));
  registry.AddComplex("SigmoidGrad", OnParts(SigmoidGrad));
  registry.AddComplex("TanhGrad", OnParts(TanhGrad));
  registry.AddComplex("SqrtGrad", OnParts(SqrtGrad));
  registry.AddComplex("RsqrtGrad", OnParts(RsqrtGrad));
}

}  // namespace tf2onnx
