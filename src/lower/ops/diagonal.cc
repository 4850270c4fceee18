// Ops that read or write the diagonals of matrices. Diagonal d holds the elements whose column minus row is d.

#include <string>

#include "lower/registry.h"
#include "lower/shared/indexing.h"

namespace tf2onnx {
namespace {

// The diagonals from `highest` down to `lowest`, packed as the rows of a matrix.
class Band {
 public:
  // `k` is null for the main diagonal.
  Band(OpContext& op, Value* k) : b_(op.builder()), align_(op.attrs().String("align", "LEFT_LEFT")) {
    k = k != nullptr ? Flattened(b_, b_.Int64(k)) : b_.Vector({0});
    lowest_ = b_.Gather(k, 0);
    highest_ = b_.Gather(k, b_.Sub(b_.DimOf(k, 0), 1));
  }

  Value* lowest() const { return lowest_; }
  Value* highest() const { return highest_; }
  Value* Count() const { return lowest_ == highest_ ? b_.Int(1) : b_.Add(b_.Sub(highest_, lowest_), 1); }
  bool IsSingle() const { return Count()->ConstantScalar() == 1; }
  // 1 or 2: a single diagonal is packed as a vector.
  Value* PackedRank() const { return b_.Min(Count(), 2); }

  // The length of the longest diagonal between `low` and `high`.
  Value* Length(Value* rows, Value* columns, Value* low, Value* high) const {
    return b_.Min(b_.Add(rows, b_.Min(high, 0)), b_.Sub(columns, b_.Max(low, 0)));
  }
  Value* Width(Value* rows, Value* columns) const { return Length(rows, columns, lowest_, highest_); }

  // How much padding comes before diagonal `d` in its packed row.
  Value* Indent(Value* rows, Value* columns, Value* d) const {
    if (IsSingle() || align_ == "LEFT_LEFT") return b_.Int(0);
    Value* slack = b_.Sub(Width(rows, columns), Length(rows, columns, d, d));
    if (align_ == "RIGHT_RIGHT") return slack;
    return b_.Where(align_ == "RIGHT_LEFT" ? b_.Greater(d, 0) : b_.Less(d, 0), slack, 0);
  }

  // Matrices that have `packed` on the band, and `outside` elsewhere.
  Value* Unpack(Value* packed, Value* rows, Value* columns, Value* outside) const {
    Value* row = b_.Unsqueeze(b_.Range(0, rows), {1});
    Value* column = b_.Range(0, columns);
    Value* d = b_.Sub(column, row);
    Value* position = b_.Min(row, column);
    if (IsSingle()) {
      Value* inside = b_.Equal(d, lowest_);
      return b_.Where(inside, b_.Gather(packed, b_.Where(inside, position, 0), -1), outside);
    }
    Value* inside = b_.And(b_.GreaterOrEqual(d, lowest_), b_.LessOrEqual(d, highest_));
    Value* width = b_.DimOf(packed, -1);
    position = b_.Add(b_.Mul(b_.Sub(highest_, d), width), b_.Add(position, Indent(rows, columns, d)));
    Value* batch = b_.Slice(b_.ShapeOf(packed), 0, 0, b_.Neg(PackedRank()));
    Value* flat = b_.Reshape(packed, {batch, b_.Mul(Count(), width)});
    return b_.Where(inside, b_.Gather(flat, b_.Where(inside, position, 0), -1), outside);
  }

 private:
  Builder& b_;
  std::string align_;
  Value* lowest_;
  Value* highest_;
};

Value* OptionalInput(const OpContext& op, int64_t index) {
  return index < std::ssize(op.inputs()) ? op.Input(index) : nullptr;
}

Value* SquareWithDiagonal(Builder& b, Value* diagonal, Value* outside) {
  Value* positions = b.Range(0, b.DimOf(diagonal, -1));
  return b.Where(b.Equal(b.Unsqueeze(positions, {1}), positions), b.Unsqueeze(diagonal, {-1}), outside);
}

Values MatrixDiag(OpContext& op) {
  Builder& b = op.builder();
  Value* packed = op.Input(0);
  if (op.inputs().size() == 1) return {SquareWithDiagonal(b, packed, b.Scalar(packed->dtype(), 0))};

  const Band band(op, op.Input(1));
  Value* rows = IntValue(b, IntInput(op, 2));
  Value* columns = IntValue(b, IntInput(op, 3));
  if (band.IsSingle() && band.lowest()->ConstantScalar() == 0 && rows->ConstantScalar() == -1 && rows == columns) {
    return {SquareWithDiagonal(b, packed, op.Input(4))};
  }
  // A size of -1 is the least that fits; two of them give a square.
  Value* least_rows = b.Sub(b.DimOf(packed, -1), b.Min(band.highest(), 0));
  Value* least_columns = b.Add(b.DimOf(packed, -1), b.Max(band.lowest(), 0));
  Value* is_square = b.And(b.Less(rows, 0), b.Less(columns, 0));
  Value* side = b.Max(least_rows, least_columns);
  rows = b.Where(b.Less(rows, 0), b.Where(is_square, side, least_rows), rows);
  columns = b.Where(b.Less(columns, 0), b.Where(is_square, side, least_columns), columns);
  // A band beyond the matrix is empty, but Unpack gathers an element for every place.
  if (!packed->has_rank() || !packed->dim(-1).IsAtLeast(1)) {
    packed = b.Concat({packed, Repeated(b, op.Input(4), {b.ShapeOf(packed, 0, -1), 1})}, -1);
  }
  return {band.Unpack(packed, rows, columns, op.Input(4))};
}

Values MatrixSetDiag(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  Value* result = Band(op, OptionalInput(op, 2)).Unpack(op.Input(1), b.DimOf(x, -2), b.DimOf(x, -1), x);
  return {x->has_rank() ? b.Assume(result, x->shape()) : result};
}

Values MatrixDiagPart(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Band band(op, OptionalInput(op, 1));
  Value* rows = b.DimOf(x, -2);
  Value* columns = b.DimOf(x, -1);
  Value* width = band.Width(rows, columns);
  Value* batch = b.ShapeOf(x, 0, -2);
  Value* flat = b.Reshape(x, {batch, b.Mul(rows, columns)});
  const auto position = [&](Value* d, Value* along) {
    return b.Add(b.Mul(along, b.Add(columns, 1)), b.Sub(b.Max(d, 0), b.Mul(b.Min(d, 0), columns)));
  };
  if (band.IsSingle()) return {b.Gather(flat, position(band.lowest(), b.Range(0, width)), -1)};

  Value* d = b.Unsqueeze(b.Sub(band.highest(), b.Range(0, band.Count())), {1});
  Value* along = b.Sub(b.Range(0, width), band.Indent(rows, columns, d));
  Value* exists = b.And(b.Greater(along, -1), b.Less(along, band.Length(rows, columns, d, d)));
  Value* packed = b.Where(exists, b.Gather(flat, b.Where(exists, position(d, along), 0), -1), op.Input(2));
  if (band.Count()->constant() != nullptr) return {packed};
  return {b.Reshape(packed, {batch, b.Slice(b.Vector({band.Count(), width}), 0, b.Neg(band.PackedRank()))})};
}

Values Diag(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  return {b.Reshape(SquareWithDiagonal(b, Flattened(b, x), b.Scalar(x->dtype(), 0)), {b.ShapeOf(x), b.ShapeOf(x)})};
}

Values DiagPart(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  Value* shape = b.Slice(b.ShapeOf(x), 0, 0, b.Div(b.RankOf(x), 2));
  Value* size = ProductOf(b, shape);
  return {b.Reshape(b.Gather(Flattened(b, x), b.Mul(b.Range(0, size), b.Add(size, 1))), shape)};
}

}  // namespace

void RegisterDiagonalOps(Registry& registry) {
  registry.Add("Diag", Diag);
  registry.Add("DiagPart", DiagPart);
  registry.Add({"MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"}, MatrixDiag);
  registry.Add({"MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"}, MatrixDiagPart);
  registry.Add({"MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3"}, MatrixSetDiag);
}

}  // namespace tf2onnx
