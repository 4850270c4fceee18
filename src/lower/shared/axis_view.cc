#include "lower/shared/axis_view.h"

#include "lower/shared/indexing.h"

namespace tf2onnx {

AxisView::AxisView(Builder& b, Value* like, const Operand& axis) : b_(b), like_(like), axis_(axis) {
  if (axis.value == nullptr) {
    if (like->has_rank()) axis_ = NormalizeAxis(axis.integer, like->rank());
    return;
  }
  axis_ = b.FloorMod(axis, b.RankOf(like));
  before_ = b.Slice(b.ShapeOf(like), 0, 0, axis_);
  after_ = b.Slice(b.ShapeOf(like), 0, b.Add(axis_, 1));
}

Value* AxisView::Enter(Value* x) const {
  if (is_static()) return x;
  return b_.Reshape(x, {ProductOf(b_, before_), b_.Gather(b_.ShapeOf(x), axis_), ProductOf(b_, after_)});
}

Value* AxisView::Leave(Value* x) const {
  if (is_static()) return x;
  Value* result = b_.Reshape(x, {before_, b_.ShapeOf(x, 1, -1), after_});
  return like_->has_rank() && x->has_rank() ? b_.Assume(result, UnknownShape(like_->rank() + x->rank() - 3)) : result;
}

Value* MergeTrailingAxes(Builder& b, Value* x, int64_t kept) {
  Values dims;
  for (int64_t axis = 0; axis < kept; ++axis) dims.push_back(b.DimOf(x, axis));
  dims.push_back(ProductOf(b, b.ShapeOf(x, kept)));
  return b.Reshape(x, dims);
}

Value* RunTimeStrides(Builder& b, Value* shape) {
  // The extra factor spares runtimes an empty reduction.
  Value* factors = b.Vector({shape, 1});
  Value* is_later = b.Less(b.Unsqueeze(RowIndices(b, shape), {1}), RowIndices(b, factors));
  return b.Reduce("ReduceProd", b.Where(is_later, factors, 1), {1});
}

Value* RunTimeCoordinates(Builder& b, Value* positions, Value* shape) {
  // An empty array has no positions, but runtimes check the divisor first.
  Value* dims = b.Max(b.Int64(shape), 1);
  return b.FloorMod(b.Div(b.Unsqueeze(b.Int64(positions), {-1}), RunTimeStrides(b, dims)), dims);
}

}  // namespace tf2onnx
