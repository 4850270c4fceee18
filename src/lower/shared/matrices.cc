#include "lower/shared/matrices.h"

#include <utility>

namespace tf2onnx {

Value* TransposeMatrices(Builder& b, Value* x) {
  if (!x->has_rank()) return RestoreBatch(b, b.Transpose(FlattenBatch(b, x, 2), {0, 2, 1}), x, 2);
  if (x->rank() < 2) Refuse("expected matrices, but the operand is ", x->type());
  Ints perm = Iota(0, x->rank());
  std::swap(perm[perm.size() - 2], perm.back());
  return b.Transpose(x, perm);
}

Value* FlattenBatch(Builder& b, Value* x, int64_t kept) {
  Values dims = {b.Int(1)};
  if (x->has_rank()) {
    if (x->rank() < kept) Refuse("expected ", kept, " dimensions or more, but the operand is ", x->type());
    if (x->rank() == kept + 1) return x;
    for (int64_t axis = 0; axis < x->rank() - kept; ++axis) dims[0] = b.Mul(dims[0], b.DimOf(x, axis));
  } else {
    dims[0] = b.Reduce("ReduceProd", b.ShapeOf(x, 0, -kept), {0});
  }
  for (int64_t axis = -kept; axis < 0; ++axis) dims.push_back(b.DimOf(x, axis));
  return b.Reshape(x, dims);
}

Value* RestoreBatch(Builder& b, Value* x, Value* original, int64_t kept) {
  if (original->has_rank() && original->rank() == kept + 1) return x;
  return b.Reshape(x, {b.ShapeOf(original, 0, -kept), b.ShapeOf(x, 1)});
}

}  // namespace tf2onnx
