#include "lower/shared/sampler.h"

namespace tf2onnx {

Sampler::Sampler(Builder& b, Value* image, Value* sources)
    : b_(b),
      image_(image),
      pixels_(
          b.Reshape(image, {b.Mul(b.Mul(b.DimOf(image, 0), b.DimOf(image, 1)), b.DimOf(image, 2)), b.DimOf(image, 3)})),
      first_rows_(b.Unsqueeze(b.Mul(b.Int64(sources), b.DimOf(image, 1)), {1, 2})) {
  // Positions outside an image of height or width 0 need a row to read, too.
  if (!(image->dim(1) * image->dim(2)).IsAtLeast(1)) pixels_ = b.Pad(pixels_, {0, 0, b.Add(b.DimOf(image, 2), 1), 0});
}

Value* Sampler::Last(int64_t axis) const { return b_.Cast(b_.Sub(b_.DimOf(image_, axis), 1), DType::kFloat32); }

Value* Sampler::IsInside(Value* y, Value* x) const { return b_.Unsqueeze(b_.And(IsWithin(y, 1), IsWithin(x, 2)), {3}); }

Value* Sampler::Read(Value* y, Value* x) const {
  const auto index = [&](Value* position, int64_t axis) {
    return b_.Int64(b_.Where(IsWithin(position, axis), position, 0));
  };
  return b_.Gather(pixels_, b_.Add(b_.Mul(b_.Add(first_rows_, index(y, 1)), b_.DimOf(image_, 2)), index(x, 2)));
}

Value* Sampler::Interpolate(Value* y, Value* x) const {
  const auto between = [&](Value* position, const std::function<Value*(Value*)>& value_at) {
    Value* below = b_.Floor(position);
    Value* weight = b_.Unsqueeze(b_.Sub(position, below), {3});
    Value* low = b_.Mul(value_at(below), b_.Sub(1, weight));
    return b_.Add(low, b_.Mul(value_at(b_.Add(below, 1)), weight));
  };
  return between(y, [&](Value* row) {
    return between(x, [&](Value* column) {
      Value* pixels = Read(row, column);
      return b_.Where(IsInside(row, column), pixels, 0);
    });
  });
}

Value* Sampler::IsWithin(Value* position, int64_t axis) const {
  return b_.And(b_.GreaterOrEqual(position, 0), b_.LessOrEqual(position, b_.Cast(Last(axis), position->dtype())));
}

}  // namespace tf2onnx
