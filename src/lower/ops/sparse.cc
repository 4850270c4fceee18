// Ops on sparse tensors, which arrive as three inputs: coordinates [count, rank], values [count] and a shape [rank].

#include <string>

#include "lower/registry.h"
#include "lower/shared/indexing.h"
#include "lower/shared/scatter.h"

namespace tf2onnx {
namespace {

struct Sparse {
  Value* indices;
  Value* values;
  Value* shape;

  int64_t Rank() const { return shape->dim(0).value(); }
  // Keeps these entries, in this order.
  Sparse Select(Builder& b, Value* entries) const {
    return {b.Gather(indices, entries), b.Gather(values, entries), shape};
  }
  Values AsOutputs() const { return {indices, values, shape}; }
};

Sparse MakeSparse(Builder& b, Value* indices, Value* values, Value* shape) {
  std::optional<int64_t> rank = StaticSize(shape);
  if (!rank && indices->has_rank() && indices->dim(-1).is_static()) rank = indices->dim(-1).value();
  if (!rank || *rank > Value::kMostElements) Refuse("the rank of the sparse tensor must be known");
  if (!indices->has_rank() || indices->dim(-1) != *rank) indices = b.Reshape(indices, {b.DimOf(indices, 0), *rank});
  return {b.Int64(indices), Flattened(b, values), b.Reshape(b.Int64(shape), {*rank})};
}

Sparse SparseInput(OpContext& op, int64_t first = 0) {
  return MakeSparse(op.builder(), op.Input(first), op.Input(first + 1), op.Input(first + 2));
}

// Sorts axis by axis, because a position in the dense array may not fit in 64 bits.
Sparse InRowMajorOrder(Builder& b, Sparse x) {
  for (int64_t axis = x.Rank() - 1; axis >= 0; --axis) x = x.Select(b, SortOrder(b, b.Gather(x.indices, axis, 1)));
  return x;
}

Values SparseToDense(OpContext& op) {
  Builder& b = op.builder();
  Value* indices = b.Int64(op.Input(0));
  if (!indices->has_rank() || indices->rank() != 2) {
    Value* rank = b.SizeOf(op.Input(1));
    indices = b.Reshape(indices, {b.Div(b.SizeOf(indices), rank), rank});
  }
  Value* values = b.Expand(op.Input(2), {b.DimOf(indices, 0)});
  return {b.Op("ScatterND", {Repeated(b, op.Input(3), op.Input(1)), indices, values})};
}

// Element i is the product of the dimensions after i, for a shape of any length.
Value* StridesAtRunTime(Builder& b, Value* shape) {
  if (StaticSize(shape)) return StridesOf(b, shape);
  Value* axes = RowIndices(b, shape);
  return b.Reduce("ReduceProd", b.Where(b.Less(b.Unsqueeze(axes, {1}), axes), shape, 1), {1});
}

Values SparseReshape(OpContext& op) {
  Builder& b = op.builder();
  Value* old_shape = Flattened(b, op.Input(1));
  Value* shape = Flattened(b, op.Input(2));
  Value* inferred = b.Div(ProductOf(b, old_shape), b.Max(b.Abs(ProductOf(b, shape)), 1));
  shape = b.Where(b.Less(shape, 0), inferred, shape);
  Value* positions = b.MatMul(op.Input(0), b.Unsqueeze(StridesAtRunTime(b, old_shape), {1}));
  Value* dims = b.Where(b.Equal(shape, 0), 1, shape);
  return {b.FloorMod(b.Div(positions, StridesAtRunTime(b, dims)), dims), shape};
}

Values SparseReorder(OpContext& op) {
  const Sparse sorted = InRowMajorOrder(op.builder(), SparseInput(op));
  return {sorted.indices, sorted.values};
}

// Appends an entry for each row that has none, and merges those in by row.
struct FilledRows {
  Value* is_empty;
  Value* empty_rows;
  Value* order;
  Value* values;
  Value* new_positions;  // Of the original entries.
};

FilledRows FillEmptyRows(Builder& b, Value* row_ids, Value* row_count, Value* values, Value* fill) {
  Value* is_empty = ScatterRows(b, b.Fill({row_count}, DType::kBool, 1), row_ids,
                                b.Fill(b.ShapeOf(row_ids), DType::kBool, 0), Combine::kReplace);
  Value* empty_rows = TruePositions(b, is_empty);
  Value* order = SortOrder(b, b.Concat({row_ids, empty_rows}, 0));
  values = b.Gather(b.Concat({values, Repeated(b, fill, b.ShapeOf(empty_rows))}, 0), order);
  return {is_empty, empty_rows, order, values, b.Slice(InvertedPermutation(b, order), 0, 0, b.DimOf(row_ids, 0))};
}

Values SparseFillEmptyRows(OpContext& op) {
  Builder& b = op.builder();
  Value* indices = op.Input(0);
  const FilledRows rows = FillEmptyRows(b, Flattened(b, b.Gather(indices, 0, 1)), b.Gather(op.Input(2), 0),
                                        Flattened(b, op.Input(1)), op.Input(3));
  Value* is_first_axis = b.Int64(b.Equal(RowIndices(b, op.Input(2)), 0));
  Value* added = b.Mul(b.Unsqueeze(rows.empty_rows, {1}), is_first_axis);
  return {b.Gather(b.Concat({indices, added}, 0), rows.order), rows.values, rows.is_empty, rows.new_positions};
}

Values RaggedFillEmptyRows(OpContext& op) {
  Builder& b = op.builder();
  Value* row_ids = Flattened(b, op.Input(0));
  const FilledRows rows = FillEmptyRows(b, row_ids, op.Input(2), Flattened(b, op.Input(1)), op.Input(3));
  return {b.Gather(b.Concat({row_ids, rows.empty_rows}, 0), rows.order), rows.values, rows.is_empty,
          rows.new_positions};
}

Values SparseConcat(OpContext& op) {
  Builder& b = op.builder();
  const int64_t count = std::ssize(op.inputs()) / 3;
  Values indices;
  Values values;
  Value* shape = nullptr;
  for (int64_t i = 0; i < count; ++i) {
    const Sparse part = MakeSparse(b, op.Input(i), op.Input(count + i), op.Input(2 * count + i));
    Value* is_axis = b.Int64(b.Equal(b.Range(0, part.Rank()), NormalizeAxis(op.Int("concat_dim"), part.Rank())));
    indices.push_back(i == 0 ? part.indices : b.Add(part.indices, b.Mul(shape, is_axis)));
    values.push_back(part.values);
    shape = i == 0 ? part.shape : b.Add(shape, b.Mul(part.shape, is_axis));
  }
  return InRowMajorOrder(b, {b.Concat(indices, 0), b.Concat(values, 0), shape}).AsOutputs();
}

Sparse Window(Builder& b, const Sparse& x, Value* start, Value* size) {
  Value* room = b.Sub(x.shape, start);
  Value* shape = b.Where(b.Less(room, 0), 0, b.Where(b.Less(room, size), room, size));
  const Sparse moved = {b.Sub(x.indices, start), x.values, shape};
  Value* is_outside = AnyAlong(b, b.Or(b.Less(moved.indices, 0), b.GreaterOrEqual(moved.indices, size)), {1});
  return moved.Select(b, TruePositions(b, b.Not(is_outside)));
}

Values SparseSlice(OpContext& op) {
  return Window(op.builder(), SparseInput(op), op.Input(3), op.Input(4)).AsOutputs();
}

// Where the axis does not divide evenly, the first parts are one longer.
Values SparseSplit(OpContext& op) {
  Builder& b = op.builder();
  const Sparse x = SparseInput(op, 1);
  const size_t count = op.output_count() / 3;
  Value* axis = b.FloorMod(IntInput(op, 0), x.Rank());
  Value* is_axis = b.Equal(b.Range(0, x.Rank()), axis);
  Value* least = b.Div(b.Gather(x.shape, axis), static_cast<int64_t>(count));
  Value* longer = b.FloorMod(b.Gather(x.shape, axis), static_cast<int64_t>(count));
  Values outputs(3 * count);
  Value* start = b.Int(0);
  for (size_t i = 0; i < count; ++i) {
    Value* size = b.Add(least, b.Int64(b.Greater(longer, static_cast<int64_t>(i))));
    const Sparse part = Window(b, x, b.Where(is_axis, start, 0), b.Where(is_axis, size, x.shape));
    outputs[i] = part.indices;
    outputs[count + i] = part.values;
    outputs[2 * count + i] = part.shape;
    start = b.Add(start, size);
  }
  return outputs;
}

// Sums that are smaller than the threshold are dropped.
Values SparseAdd(OpContext& op) {
  Builder& b = op.builder();
  const Sparse left = SparseInput(op);
  const Sparse right = SparseInput(op, 3);
  const Values unique = b.MultiOp("Unique", {b.Concat({left.indices, right.indices}, 0)}, {{"axis", 0}}, 4);
  Value* zeros = b.Fill(b.ShapeOf(unique[3]), left.values->dtype(), 0);
  const Sparse sum = {
      unique[0], ScatterRows(b, zeros, unique[2], b.Concat({left.values, right.values}, 0), Combine::kAdd), left.shape};
  Value* is_large = b.GreaterOrEqual(b.Abs(sum.values), b.Cast(op.Input(6), sum.values->dtype()));
  return sum.Select(b, TruePositions(b, b.Or(is_large, b.Equal(unique[3], 1)))).AsOutputs();
}

// Along the last axis, among the entries that exist. The result is in row-major order.
Values SparseSoftmax(OpContext& op) {
  Builder& b = op.builder();
  const Sparse x = InRowMajorOrder(b, SparseInput(op));
  Value* batch_shape = b.Slice(x.shape, 0, 0, -1);
  Value* rows = b.MultiOp("Unique", {FlatIndices(b, b.Slice(x.indices, 1, 0, -1), batch_shape)}, {}, 3)[2];
  const auto over_row = [&](Value* values, Combine combine) {
    Value* initial = Repeated(b, NeutralElement(b, combine, values->dtype()), b.ShapeOf(values));
    return b.Gather(ScatterRows(b, initial, rows, values, combine), rows);
  };
  Value* powers = b.Exp(b.Sub(x.values, over_row(x.values, Combine::kMax)));
  return {b.Div(powers, over_row(powers, Combine::kAdd))};
}

Values SparseTensorDenseAdd(OpContext& op) {
  Builder& b = op.builder();
  const Sparse x = SparseInput(op);
  Value* dense = op.Input(3);
  Value* sum = ScatterRows(b, Flattened(b, dense), FlatIndices(b, x.indices, x.shape), x.values, Combine::kAdd);
  return {b.Reshape(sum, b.ShapeOf(dense))};
}

Values SparseTensorDenseMatMul(OpContext& op) {
  Builder& b = op.builder();
  const int row_axis = op.Bool("adjoint_a") ? 1 : 0;
  Value* indices = b.Int64(op.Input(0));
  Value* dense = op.Bool("adjoint_b") ? b.Transpose(op.Input(3), {1, 0}) : op.Input(3);
  Value* terms = b.Mul(b.Gather(dense, b.Gather(indices, 1 - row_axis, 1)), b.Unsqueeze(op.Input(1), {1}));
  Value* zeros = b.Fill({b.Gather(op.Input(2), row_axis), b.DimOf(dense, 1)}, op.OutputType(), 0);
  return {ScatterRows(b, zeros, b.Gather(indices, row_axis, 1), terms, Combine::kAdd)};
}

// The dense operand broadcasts to the sparse one's shape, and only the sparse entries are computed.
Handler SparseDenseElementwise(const char* onnx_op) {
  return [onnx_op](OpContext& op) -> Values {
    Builder& b = op.builder();
    const Sparse x = SparseInput(op);
    Value* dense = op.Input(3);
    if (dense->rank() == 0) return {b.Binary(onnx_op, x.values, dense)};
    Value* indices = b.FloorMod(b.Slice(x.indices, 1, x.Rank() - dense->rank()), b.Max(b.ShapeOf(dense), 1));
    return {b.Binary(onnx_op, x.values, b.Op("GatherND", {dense, indices}))};
  };
}

// Only the entries that exist take part; where there is none, the result is zero.
Values SparseReduce(OpContext& op) {
  Builder& b = op.builder();
  const Sparse x = SparseInput(op);
  const Ints axes = NormalizeAxes(op.ConstantInts(3, "reduction_axes"), x.Rank());
  Ints kept;
  Values dims;
  for (int64_t axis = 0; axis < x.Rank(); ++axis) {
    if (!Contains(axes, axis)) {
      kept.push_back(axis);
      dims.push_back(b.Gather(x.shape, axis));
    } else if (op.Bool("keep_dims")) {
      dims.push_back(b.Int(1));
    }
  }
  Value* kept_shape = b.Gather(x.shape, b.Vector(kept));
  Value* ids = FlatIndices(b, b.Gather(x.indices, b.Vector(kept), 1), kept_shape);
  Value* result = b.Fill({ProductOf(b, kept_shape)}, op.OutputType(), 0);
  const bool is_max = op.name() == "SparseReduceMax";
  if (is_max) result = ScatterRows(b, result, ids, x.values, Combine::kReplace);
  return {b.Reshape(ScatterRows(b, result, ids, x.values, is_max ? Combine::kMax : Combine::kAdd), dims)};
}

// A batch of sets, whose members lie along the last axis.
struct Sets {
  Value* members;
  Value* set_ids;
  Value* batch_shape;
};

Sets DenseSets(Builder& b, Value* x) {
  Value* members = Flattened(b, x);
  return {members, b.Div(RowIndices(b, members), b.Max(b.DimOf(x, -1), 1)), b.ShapeOf(x, 0, -1)};
}

Sets SparseSets(Builder& b, const Sparse& x) {
  Value* batch_shape = b.Slice(x.shape, 0, 0, -1);
  return {x.values, FlatIndices(b, b.Slice(x.indices, 1, 0, -1), batch_shape), batch_shape};
}

Values SetOperation(OpContext& op, const Sets& left, const Sets& right) {
  Builder& b = op.builder();
  // A key orders entries by set, and then by the member's rank among all the distinct members.
  const Values distinct = b.MultiOp("Unique", {b.Concat({left.members, right.members}, 0)}, {}, 3);
  Value* radix = b.Max(b.DimOf(distinct[0], 0), 1);
  Value* all_keys = b.Add(b.Mul(b.Concat({left.set_ids, right.set_ids}, 0), radix), distinct[2]);
  Value* keys = b.MultiOp("Unique", {all_keys}, {}, 1)[0];

  const std::string& operation = op.String("set_operation");
  if (operation != "union") {
    Value* boundary = b.DimOf(left.members, 0);
    const auto is_among = [&](Value* some) { return b.Less(PositionsIn(b, some, keys), b.DimOf(some, 0)); };
    Value* in_left = is_among(b.Slice(all_keys, 0, 0, boundary));
    Value* in_right = is_among(b.Slice(all_keys, 0, boundary));
    if (operation != "a-b" && operation != "b-a" && operation != "intersection") Refuse("set_operation is unknown");
    Value* stays =
        operation == "intersection" ? b.And(in_left, in_right) : b.Not(operation == "a-b" ? in_right : in_left);
    keys = b.Gather(keys, TruePositions(b, stays));
  }

  Value* set_ids = b.Div(keys, radix);
  Value* splits = SplitsFromLengths(b, CountIds(b, set_ids, ProductOf(b, left.batch_shape)));
  Value* positions = PositionsInRows(b, set_ids, splits);
  return {b.Concat({Coordinates(b, set_ids, left.batch_shape), b.Unsqueeze(positions, {1})}, 1),
          b.Gather(distinct[0], b.FloorMod(keys, radix)), b.Vector({left.batch_shape, IdLimit(b, positions)})};
}

Values DenseToDenseSetOperation(OpContext& op) {
  const Sets left = DenseSets(op.builder(), op.Input(0));
  return SetOperation(op, left, DenseSets(op.builder(), op.Input(1)));
}

Values DenseToSparseSetOperation(OpContext& op) {
  const Sets left = DenseSets(op.builder(), op.Input(0));
  return SetOperation(op, left, SparseSets(op.builder(), SparseInput(op, 1)));
}

Values SparseToSparseSetOperation(OpContext& op) {
  const Sets left = SparseSets(op.builder(), SparseInput(op));
  return SetOperation(op, left, SparseSets(op.builder(), SparseInput(op, 3)));
}

}  // namespace

void RegisterSparseOps(Registry& registry) {
  registry.Add("SparseToDense", SparseToDense).Since(11);
  registry.Add("SparseReshape", SparseReshape).Since(10);
  registry.Add("SparseReorder", SparseReorder).Since(11);
  registry.Add("SparseFillEmptyRows", SparseFillEmptyRows).Since(11);
  registry.Add("RaggedFillEmptyRows", RaggedFillEmptyRows).Since(11);
  registry.Add("SparseConcat", SparseConcat).Since(11);
  registry.Add("SparseSlice", SparseSlice);
  registry.Add("SparseTensorDenseAdd", SparseTensorDenseAdd).Since(11);
  registry.Add("SparseTensorDenseMatMul", SparseTensorDenseMatMul).Since(11);
  registry.Add("SparseDenseCwiseAdd", SparseDenseElementwise("Add")).Since(11);
  registry.Add("SparseDenseCwiseMul", SparseDenseElementwise("Mul")).Since(11);
  registry.Add("SparseDenseCwiseDiv", SparseDenseElementwise("Div")).Since(11);
  registry.Add("SparseSplit", SparseSplit);
  registry.Add("SparseAdd", SparseAdd).Since(11);
  registry.Add("SparseSoftmax", SparseSoftmax).Since(11);
  registry.Add({"SparseReduceSum", "SparseReduceMax"}, SparseReduce).Since(11).Limits("The axes must be constant.");
  registry.Add("DenseToDenseSetOperation", DenseToDenseSetOperation).Since(11);
  registry.Add("DenseToSparseSetOperation", DenseToSparseSetOperation).Since(11);
  registry.Add("SparseToSparseSetOperation", SparseToSparseSetOperation).Since(11);
}

}  // namespace tf2onnx
