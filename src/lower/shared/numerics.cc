#include "lower/shared/numerics.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace tf2onnx {
namespace {

using std::numbers::pi;

bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

// erfinv(y) / y, where w = -log(1 - y^2), by bisection.
double ErfinvRatio(double w) {
  const double y = std::sqrt(-std::expm1(-w));
  const double tail = std::exp(-w) / (1 + y);
  double low = 0;
  double high = 28;
  for (int step = 0; step < 80; ++step) {
    const double middle = (low + high) / 2;
    const bool is_below = y < 0.5 ? std::erf(middle) < y : std::erfc(middle) > tail;
    (is_below ? low : high) = middle;
  }
  return low / y;
}

}  // namespace

Handler Unary(UnaryFunction function) {
  return [function = std::move(function)](OpContext& op) -> Values { return {function(op.builder(), op.Input(0))}; };
}

Handler Binary(BinaryFunction function) {
  return [function = std::move(function)](OpContext& op) -> Values {
    return {function(op.builder(), op.Input(0), op.Input(1))};
  };
}

Handler InFloat32(Handler handler) {
  return [handler = std::move(handler)](OpContext& op) -> Values {
    const DType dtype = op.Input(0)->dtype();
    if (!IsHalf(dtype)) return handler(op);
    Builder& b = op.builder();
    Values inputs = op.inputs();
    for (Value*& input : inputs) {
      if (input->dtype() == dtype) input = b.Cast(input, DType::kFloat32);
    }
    Values results = op.LowerAs(op.name(), inputs, {}, std::vector<DType>(op.output_count(), DType::kFloat32));
    for (Value*& result : results) {
      if (result) result = b.Cast(result, dtype);
    }
    return results;
  };
}

int MantissaBits(DType dtype) {
  if (dtype == DType::kBFloat16) return 7;
  if (dtype == DType::kFloat16) return 10;
  return dtype == DType::kFloat32 ? 23 : 52;
}

Value* FloatVector(Builder& b, DType dtype, const std::vector<double>& values) {
  return b.Constant(Tensor::FromDoubles(dtype, {std::ssize(values)}, values));
}

Value* Square(Builder& b, Value* x) { return b.Mul(x, x); }

Value* HasSignBit(Builder& b, Value* x) { return b.Less(b.Add(x, b.Op("Reciprocal", {x})), 0); }

Value* RoundTowardZero(Builder& b, Value* x) { return b.Where(b.Less(x, 0), b.Op("Ceil", {x}), b.Floor(x)); }

Value* RoundHalfAwayFromZero(Builder& b, Value* x) {
  // Adding 0.5 first would round up the float just below one half.
  Value* whole = RoundTowardZero(b, x);
  return b.Where(b.Less(b.Abs(b.Sub(x, whole)), 0.5), whole, b.Add(whole, b.Op("Sign", {x})));
}

// Scaling by x / ((1 + x) - 1) undoes the rounding of 1 + x.
Value* Log1p(Builder& b, Value* x) {
  Value* sum = b.Add(x, 1);
  Value* kept = b.Sub(sum, 1);
  Value* log = b.Log(sum);
  Value* corrected = b.Where(b.Equal(kept, 0), x, b.Mul(log, b.Div(x, kept)));
  return b.Where(b.Less(x, 1), corrected, log);
}

Value* Expm1(Builder& b, Value* x) {
  Value* tanh = b.Op("Tanh", {b.Mul(x, 0.5)});
  return b.Mul(tanh, b.Add(b.Exp(x), 1));
}

Value* Atan2(Builder& b, Value* y, Value* x) {
  Value* rise = b.Abs(y);
  Value* run = b.Abs(x);
  // Two zeros have slope 0, and two infinities slope 1.
  Value* slope = b.Where(b.Equal(rise, run), b.Op("Sign", {rise}), b.Div(rise, run));
  Value* acute = b.Op("Atan", {slope});
  Value* angle = b.Where(HasSignBit(b, x), b.Sub(pi, acute), acute);
  return b.Where(HasSignBit(b, y), b.Neg(angle), angle);
}

Value* Erfinv(Builder& b, Value* y) {
  Value* below = b.Sub(1, y);
  return Erfinv(b, y, b.Log(b.Mul(below, b.Add(y, 1))));
}

// With w = -log(1 - y^2), erfinv(y) / y is close to sqrt(w + 5), and the factor left over is smooth in log(w + 5).
Value* Erfinv(Builder& b, Value* y, Value* log_complement) {
  constexpr double kShift = 5;
  const bool is_double = y->dtype() == DType::kFloat64;
  const double highest = std::log(kShift + (is_double ? 710 : 104));
  const auto factor = [](double u) { return ErfinvRatio(std::exp(u) - kShift) * std::exp(-u / 2); };
  Value* shifted = b.Sub(kShift, log_complement);
  Value* ratio = Interpolate(b, b.Min(b.Log(shifted), highest), factor, std::log(kShift), highest, is_double ? 56 : 18);
  return b.Mul(b.Mul(ratio, y), b.Sqrt(shifted));
}

Value* Interpolate(Builder& b, Value* x, const std::function<double(double)>& function, double lowest, double highest,
                   int terms) {
  const double middle = (lowest + highest) / 2;
  const double radius = (highest - lowest) / 2;
  std::vector<double> coefficients(terms);
  for (int node = 0; node < terms; ++node) {
    const double angle = pi * (node + 0.5) / terms;
    const double sample = function(middle + radius * std::cos(angle));
    for (int k = 0; k < terms; ++k) coefficients[k] += 2 * sample * std::cos(k * angle) / terms;
  }
  // Clenshaw's recurrence.
  Value* t = b.Mul(b.Sub(x, middle), 1 / radius);
  Value* twice_t = b.Add(t, t);
  Value* previous = b.ScalarLike(x, 0);
  Value* current = b.ScalarLike(x, coefficients.back());
  for (int k = terms - 2; k > 0; --k) {
    Value* product = b.Mul(twice_t, current);
    previous = std::exchange(current, b.Add(product, b.Sub(coefficients[k], previous)));
  }
  Value* product = b.Mul(t, current);
  return b.Add(product, b.Sub(coefficients[0] / 2, previous));
}

}  // namespace tf2onnx
