#include "lower/shared/counts.h"

#include <algorithm>

namespace tf2onnx {
namespace {

bool IsIndex(const Value* x) { return x->dtype() == DType::kInt32 || x->dtype() == DType::kInt64; }

bool IsProvablyAtLeast(Value* x, Value* y, int depth = 0) {
  constexpr int kDeepest = 6;
  x = WithoutIndexCasts(x);
  y = WithoutIndexCasts(y);
  if (x == y) return true;
  const std::optional<Shape> larger = x->Elements();
  const std::optional<Shape> smaller = y->Elements();
  if (larger && smaller && larger->size() == 1 && smaller->size() == 1 &&
      (larger->front() - smaller->front()).IsAtLeast(0)) {
    return true;
  }
  if (depth == kDeepest) return false;
  const auto is_above = [&](Value* operand) { return IsProvablyAtLeast(operand, y, depth + 1); };
  const auto is_below = [&](Value* operand) { return IsProvablyAtLeast(x, operand, depth + 1); };
  if (const Node* node = x->ProducerIf("Min")) {
    if (std::ranges::all_of(node->inputs(), is_above)) return true;
  }
  if (const Node* node = y->ProducerIf("Max")) {
    if (std::ranges::all_of(node->inputs(), is_below)) return true;
  }
  return (x->ProducerIf("Max") && std::ranges::any_of(x->producer()->inputs(), is_above)) ||
         (y->ProducerIf("Min") && std::ranges::any_of(y->producer()->inputs(), is_below));
}

}  // namespace

Value* WithoutIndexCasts(Value* x) {
  while (IsIndex(x) && x->ProducerIf("Cast") && IsIndex(x->producer()->input(0))) x = x->producer()->input(0);
  return x;
}

Value* AsCount(Builder& b, Value* x) {
  x = WithoutIndexCasts(x);
  // dynamic_rnn bounds its steps by min(steps, max(1, steps)).
  if (const Node* smallest = x->ProducerIf("Min")) {
    const auto same = std::ranges::find_if(smallest->inputs(), [&](Value* operand) { return IsSameCount(operand, x); });
    if (same != smallest->inputs().end()) x = WithoutIndexCasts(*same);
  }
  return b.AsScalar(b.Int64(x));
}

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
