// Ops that read, change or fill a shape, and those that pass their input on.

#include <algorithm>

#include "lower/registry.h"
#include "lower/shared/indexing.h"
#include "lower/shared/list_arithmetic.h"

namespace tf2onnx {
namespace {

Values Forward(OpContext& op) { return op.inputs(); }

void RefuseOtherSizes(const Value& x, const Shape& shape) {
  if (!x.has_rank() || x.rank() != std::ssize(shape)) return;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis).is_static() && shape[axis].is_static() && x.dim(axis).value() != shape[axis].value()) {
      Refuse("TensorFlow always fails here: axis ", axis, " must have size ", shape[axis], ", but the input is ",
             x.type());
    }
  }
}

// TensorFlow stops where the shape is another, so what follows may rely on it.
Values EnsureShape(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const std::optional<Shape> shape = FromPartialShape(op.attrs().ShapeValue("shape"));
  const bool is_tensor = !IsComplex(x->dtype()) && x->dtype() <= DType::kString && !x->type().is_sequence;
  if (!shape || !is_tensor) return {x};
  // A branch or a loop's body may never run.
  if (op.node().op() == "EnsureShape" && b.graph().parent() == nullptr) RefuseOtherSizes(*x, *shape);
  return {b.Assume(x, *shape)};
}

Values Shapes(OpContext& op) {
  Builder& b = op.builder();
  Values shapes;
  for (Value* x : op.inputs()) {
    // A sequence stands for a vector of variants.
    Value* shape = x->type().is_sequence ? b.Vector({b.Op("SequenceLength", {x})}) : b.ShapeOf(x);
    shapes.push_back(b.Cast(shape, op.OutputType()));
  }
  return shapes;
}

Values Size(OpContext& op) { return {op.builder().Cast(op.builder().SizeOf(op.Input(0)), op.OutputType())}; }

Values Rank(OpContext& op) { return {op.builder().Cast(op.builder().RankOf(op.Input(0)), op.OutputType())}; }

Values ExpandDims(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Operand axis = IntInput(op, 1);
  if (axis.value == nullptr) {
    return {b.Unsqueeze(x, {x->has_rank() ? NormalizeAxis(axis.integer, x->rank() + 1) : axis.integer})};
  }
  Value* position = b.FloorMod(axis, b.Add(b.RankOf(x), 1));
  Value* shape = b.ShapeOf(x);
  Value* result = b.Reshape(x, {b.Slice(shape, 0, 0, position), 1, b.Slice(shape, 0, position)});
  return {x->has_rank() ? b.Assume(result, UnknownShape(x->rank() + 1)) : result};
}

Values Squeeze(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  Ints axes = op.IntList("squeeze_dims");
  if (axes.empty()) {
    if (!x->has_rank()) return {b.Op("Squeeze", {x})};
    for (int64_t axis = 0; axis < x->rank(); ++axis) {
      const Dim& dim = x->dim(axis);
      // Whether this axis goes, and so the rank, is known only at run time.
      if (!dim.is_static() && !dim.IsAtLeast(2)) return {b.Op("Squeeze", {x})};
      if (dim == 1) axes.push_back(axis);
    }
  }
  if (x->has_rank()) axes = NormalizeAxes(axes, x->rank());
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return {b.Squeeze(x, axes)};
}

// ONNX's permutation is an attribute, so one that is computed at run time becomes a Gather of the elements.
Value* TransposeAtRunTime(Builder& b, Value* x, Value* perm) {
  const int64_t rank = x->rank();
  if (rank < 2) return x;
  const std::vector<Operand> dims = ElementsOf(b, b.Gather(b.ShapeOf(x), perm), rank);
  const std::vector<Operand> strides = ElementsOf(b, b.Gather(StridesOf(b, b.ShapeOf(x)), perm), rank);
  Value* positions = b.Int(0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    positions = b.Add(b.Unsqueeze(positions, {axis}), b.Mul(b.Range(0, dims[axis]), strides[axis]));
  }
  return b.Gather(Flattened(b, x), positions);
}

Values Transpose(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Tensor* constant = b.ForceConstant(op.Input(1));
  if (constant == nullptr) return {TransposeAtRunTime(b, x, b.Int64(op.Input(1)))};
  const Ints perm = NormalizeAxes(constant->ToInts(), constant->size());
  if (!IsPermutation(perm)) Refuse(ToString(perm), " is not a permutation");
  return {IsIdentityPermutation(perm) ? x : b.Transpose(x, perm)};
}

Values Tile(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const std::optional<Ints> multiples = op.Input(1)->ConstantInts();
  if (multiples && *multiples == Ints(multiples->size(), 1)) return {x};
  return {b.Op("Tile", {x, b.Int64(op.Input(1))})};
}

Values Fill(OpContext& op) { return {Repeated(op.builder(), op.Input(1), op.Input(0))}; }

Values Empty(OpContext& op) { return {Repeated(op.builder(), op.builder().Scalar(op.OutputType(), 0), op.Input(0))}; }

Values ZerosLike(OpContext& op) {
  Builder& b = op.builder();
  if (op.OutputType() == DType::kVariant) return {MakeList(b, Zeroed(b, ListOf(op.Input(0))))};
  return {Repeated(b, b.Scalar(op.OutputType(), 0), b.ShapeOf(op.Input(0)))};
}

Values OnesLike(OpContext& op) { return {op.builder().FillLike(op.Input(0), 1)}; }

Values BroadcastTo(OpContext& op) { return {op.builder().Expand(op.Input(0), op.Input(1))}; }

// Both shape inputs, with leading ones that give them the same length.
Values AlignedShapes(OpContext& op) {
  Builder& b = op.builder();
  Value* rank = b.Max(b.SizeOf(op.Input(0)), b.SizeOf(op.Input(1)));
  Values shapes;
  for (Value* shape : op.inputs()) {
    shapes.push_back(b.Vector({b.Fill({b.Sub(rank, b.SizeOf(shape))}, DType::kInt64, 1), shape}));
  }
  return shapes;
}

Values BroadcastArgs(OpContext& op) {
  Builder& b = op.builder();
  const Values shapes = AlignedShapes(op);
  return {b.Cast(b.Where(b.Equal(shapes[0], 1), shapes[1], shapes[0]), op.OutputType())};
}

// Lists each shape's unit axes, except that equal shapes list none.
Values BroadcastGradientArgs(OpContext& op) {
  Builder& b = op.builder();
  const std::optional<Shape> known = op.Input(0)->Elements();
  if (op.Input(0) == op.Input(1) || (known && known == op.Input(1)->Elements())) {
    Value* none = b.Constant(Tensor::FromInts(op.OutputType(), {0}, {}));
    return {none, none};
  }
  const Values shapes = AlignedShapes(op);
  Value* mismatches = b.NotEqual(b.Vector({b.SizeOf(op.Input(0)), shapes[0]}),  //
                                 b.Vector({b.SizeOf(op.Input(1)), shapes[1]}));
  Value* differ = b.Greater(b.Reduce("ReduceSum", b.Int64(mismatches), {0}), 0);
  Values axes;
  for (Value* shape : shapes) {
    axes.push_back(b.Cast(TruePositions(b, b.And(b.Equal(shape, 1), differ)), op.OutputType()));
  }
  return axes;
}

Values ConcatOffset(OpContext& op) {
  Builder& b = op.builder();
  Value* rank = b.SizeOf(op.Input(1));
  Value* is_axis = b.Cast(b.Equal(b.Range(0, rank), b.FloorMod(IntInput(op, 0), rank)), op.OutputType());
  Values offsets = {b.FillLike(op.Input(1), 0)};
  for (Value* shape : op.Inputs(1, -1)) offsets.push_back(b.Add(offsets.back(), b.Mul(shape, is_axis)));
  return offsets;
}

}  // namespace

void RegisterShapeOps(Registry& registry) {
  registry.Add({"Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "GuaranteeConst"}, Forward)
      .AnyType();
  registry.Add({"DeepCopy", "DebugIdentityV2"}, Forward).AnyType();
  registry.Add({"CheckNumerics", "CheckNumericsV2"}, Forward).AnyType().Limits("The values are not checked.");
  registry.Add("EnsureShape", EnsureShape)
      .AnyType()
      .Limits(
          "The shape is not checked at run time. A static size that contradicts it is refused, except in a branch or a "
          "loop.");
  registry.Add({"Shape", "ShapeN"}, Shapes);
  registry.Add("Size", Size);
  registry.Add("Rank", Rank);
  registry.Add("ExpandDims", ExpandDims);
  registry.Add("Squeeze", Squeeze);
  registry.Add("Transpose", Transpose);
  registry.Add("Tile", Tile);
  registry.Add("Fill", Fill);
  registry.Add("Empty", Empty);
  registry.Add("ZerosLike", ZerosLike);
  registry.Add("OnesLike", OnesLike);
  registry.Add("BroadcastTo", BroadcastTo);
  registry.Add("BroadcastArgs", BroadcastArgs);
  registry.Add("BroadcastGradientArgs", BroadcastGradientArgs);
  registry.Add("ConcatOffset", ConcatOffset);
}

}  // namespace tf2onnx
