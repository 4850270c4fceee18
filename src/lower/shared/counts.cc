#include "lower/shared/counts.h"

namespace tf2onnx {
namespace {

bool IsIndex(const Value* x) { return x->dtype() == DType::kInt32 || x->dtype() == DType::kInt64; }

bool IsProvablyAtLeast(Value* x, Value* y) {
  if (WithoutIndexCasts(x) == WithoutIndexCasts(y)) return true;
  const std::optional<Shape> larger = x->Elements();
  const std::optional<Shape> smaller = y->Elements();
  if (!larger || !smaller || larger->size() != 1 || smaller->size() != 1) return false;
  return (larger->front() - smaller->front()).IsAtLeast(0) ||
         Dim::Max(larger->front(), smaller->front()) == larger->front();
}

}  // namespace

Value* WithoutIndexCasts(Value* x) {
  while (IsIndex(x) && x->ProducerIf("Cast") && IsIndex(x->producer()->input(0))) x = x->producer()->input(0);
  return x;
}

Value* AsCount(Builder& b, Value* x) { return b.AsScalar(b.Int64(WithoutIndexCasts(x))); }

bool IsSameCount(Value* a, Value* b) { return IsProvablyAtLeast(a, b) && IsProvablyAtLeast(b, a); }

Value* SmallerCount(Builder& b, Value* x, Value* y) {
  if (IsProvablyAtLeast(y, x)) return x;
  return IsProvablyAtLeast(x, y) ? y : b.Min(x, y);
}

Value* LargerCount(Builder& b, Value* x, Value* y) {
  if (IsProvablyAtLeast(x, y)) return x;
  return IsProvablyAtLeast(y, x) ? y : b.Max(x, y);
}

Value* WithZeroRows(Builder& b, Value* rows, Value* count) {
  // Pad of an empty tensor is unreliable in runtimes, and there may be no rows.
  return b.Concat({rows, b.Fill({count, b.ShapeOf(rows, 1)}, rows->dtype(), 0)}, 0);
}

Value* PaddedToRows(Builder& b, Value* rows, Value* total) {
  Value* count = b.DimOf(rows, 0);
  if (IsSameCount(count, total)) return rows;
  Value* padded = WithZeroRows(b, rows, b.Sub(total, count));
  const std::optional<Shape> known = total->Elements();
  if (!known || !padded->has_rank()) return padded;
  Shape shape = padded->shape();
  shape[0] = known->at(0);
  return b.Assume(padded, shape);
}

}  // namespace tf2onnx
