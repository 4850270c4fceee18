// XLA's gather and scatter, which read or write a window of their operand for each vector of start indices.
//
// Both see the operand as a table. Its rows run along the axes that the windows start at different places on, and each
// row holds the other axes. For x of [10,20,3], windows of [1,2,3] and indices [n,2] into the first two axes, the table
// is [200,3], and the rows of the windows are the positions [n,1,2].

#include <algorithm>
#include <map>
#include <utility>

#include "lower/registry.h"
#include "lower/shared/complex_arithmetic.h"
#include "lower/shared/indexing.h"
#include "lower/shared/scatter.h"
#include "lower/shared/windows.h"
#include "lower/shared/xla.h"

namespace tf2onnx {
namespace {

int64_t PlaceOf(const Ints& axes, int64_t axis) { return std::ranges::find(axes, axis) - axes.begin(); }

class Windows {
 public:
  Windows(const OpContext& op, Value* operand, Value* indices)
      : b_(op.builder()),
        operand_(operand),
        window_dims_(op.IntList("window_dims")),
        indexed_(op.IntList("indexed_dims")),
        batching_(op.IntList("operand_batching_dims")),
        crops_windows_(op.attrs().Bool("crops_windows", false)) {
    const int64_t vector_axis = op.Int("index_vector_dim");
    if (vector_axis == indices->rank()) indices = b_.Unsqueeze(indices, {vector_axis});
    indices_ =
        StartAsInt64(b_, MoveAxis(b_, indices, NormalizeAxis(vector_axis, indices->rank()), indices->rank() - 1));
    for (const int64_t axis : op.IntList("index_batching_dims"))
      index_batching_.push_back(axis > vector_axis ? axis - 1 : axis);
    for (int64_t axis = 0; axis < operand_->rank(); ++axis) {
      if (!Contains(op.IntList("collapsed_dims"), axis) && !Contains(batching_, axis)) kept_.push_back(axis);
    }
    const auto is_axis = [&](int64_t axis) { return axis >= 0 && axis < operand_->rank(); };
    if (kept_.size() != window_dims_.size() || batching_.size() != index_batching_.size() ||
        indices_->dim(-1) != std::ssize(indexed_) || !std::ranges::all_of(Concatenated(indexed_, batching_), is_axis)) {
      Refuse("its dimension numbers do not fit its operands");
    }
  }

  // The size of the windows along each axis of the operand, given the updates of a scatter.
  Values SizesOf(Value* updates) const {
    Values sizes(operand_->rank(), b_.Int(1));
    for (size_t i = 0; i < kept_.size(); ++i) sizes[kept_[i]] = b_.DimOf(updates, window_dims_[i]);
    return sizes;
  }

  void SetSizes(Values sizes) {
    sizes_ = std::move(sizes);
    for (int64_t axis = 0; axis < operand_->rank(); ++axis) {
      const bool is_whole =
          Contains(kept_, axis) && SymbolicSize(sizes_[axis]) == operand_->dim(axis) && !Contains(indexed_, axis);
      (is_whole ? whole_axes_ : row_axes_).push_back(axis);
      if (!is_whole && Contains(kept_, axis)) kept_row_axes_.push_back(axis);
    }
  }

  // The one axis that the rows run along, if there is just one.
  std::optional<int64_t> SoleRowAxis() const {
    return row_axes_.size() == 1 ? std::optional(row_axes_[0]) : std::nullopt;
  }

  // `x` has the shape of the operand.
  Value* Table(Value* x) const {
    Value* arranged = b_.Transpose(x, Concatenated(row_axes_, whole_axes_));
    return b_.Reshape(arranged, {ProductOf(b_, b_.ShapeOf(arranged, 0, std::ssize(row_axes_))),
                                 b_.ShapeOf(arranged, std::ssize(row_axes_))});
  }

  Value* FromTable(Value* table) const {
    const Ints perm = Concatenated(row_axes_, whole_axes_);
    return b_.Transpose(b_.Reshape(table, b_.Gather(b_.ShapeOf(operand_), b_.Vector(perm))), InversePermutation(perm));
  }

  // The rows of each window, as [batch..., window...], with starts that are moved so that it lies inside the operand.
  // Clears `is_inside`, if it is given, for each window that had to move.
  Value* Rows(Value** is_inside = nullptr) const {
    const int64_t rank = batch_rank() + std::ssize(kept_row_axes_);
    const auto counted_along = [&](int64_t place, Value* count) {
      return b_.Unsqueeze(b_.Range(0, count), Iota(1, rank - place));
    };
    Value* rows = b_.Int(0);
    for (const int64_t axis : row_axes_) {
      Value* length = b_.DimOf(operand_, axis);
      rows = rows->ConstantScalar() == 0 && rows->rank() == 0 ? rows : b_.Mul(rows, length);
      Value* offsets = Contains(kept_row_axes_, axis)
                           ? counted_along(batch_rank() + PlaceOf(kept_row_axes_, axis), sizes_[axis])
                           : b_.Int(0);
      if (Contains(indexed_, axis)) {
        Value* start =
            b_.Unsqueeze(b_.Gather(indices_, PlaceOf(indexed_, axis), batch_rank()), Iota(batch_rank(), rank));
        const bool crops = is_inside != nullptr && crops_windows_;
        if (crops) start = b_.Add(start, std::exchange(offsets, b_.Int(0)));
        Value* clamped = b_.Clip(start, 0, b_.Sub(length, crops ? b_.Int(1) : sizes_[axis]));
        if (is_inside != nullptr) *is_inside = b_.And(*is_inside, b_.Equal(start, clamped));
        rows = b_.Add(rows, clamped);
      }
      if (Contains(batching_, axis))
        rows = b_.Add(rows, counted_along(index_batching_[PlaceOf(batching_, axis)], length));
      rows = b_.Add(rows, offsets);
    }
    return b_.Expand(rows, {b_.ShapeOf(indices_, 0, -1), b_.Vector(Permuted(sizes_, kept_row_axes_))});
  }

  // For each axis of the windows as XLA lays them out, its place in [whole axes before `first`..., rows..., the other
  // whole axes...].
  Ints Layout(int64_t first = 0) const {
    const int64_t before = std::ranges::count_if(whole_axes_, [&](int64_t axis) { return axis < first; });
    const int64_t row_rank = batch_rank() + std::ssize(kept_row_axes_);
    Ints places;
    int64_t next_batch = 0;
    for (int64_t axis = 0; axis < batch_rank() + std::ssize(kept_); ++axis) {
      if (!Contains(window_dims_, axis)) {
        places.push_back(before + next_batch++);
        continue;
      }
      const int64_t own = kept_[PlaceOf(window_dims_, axis)];
      if (Contains(kept_row_axes_, own)) {
        places.push_back(before + batch_rank() + PlaceOf(kept_row_axes_, own));
      } else {
        places.push_back(PlaceOf(whole_axes_, own) + (own < first ? 0 : row_rank));
      }
    }
    if (!IsPermutation(places)) Refuse("its dimension numbers do not fit its operands");
    return places;
  }

 private:
  int64_t batch_rank() const { return indices_->rank() - 1; }

  Builder& b_;
  Value* operand_;
  Value* indices_ = nullptr;  // [batch..., one for each of indexed_]
  Ints window_dims_;          // Where the axes of kept_ lie among those of the windows.
  Ints index_batching_;       // The axis of the batch that goes with each of batching_.
  Values sizes_;
  // Axes of the operand.
  Ints indexed_;
  Ints batching_;
  Ints kept_;  // Those that a window has too.
  Ints row_axes_;
  Ints kept_row_axes_;
  Ints whole_axes_;
  bool crops_windows_;  // Whether a scatter skips single elements, and not whole windows.
};

Values Gather(OpContext& op) {
  Builder& b = op.builder();
  Windows windows(op, op.Input(0), op.Input(1));
  windows.SetSizes(ScalarsOf(b, op.Input(2), op.Input(0)->rank()));
  if (const std::optional<int64_t> axis = windows.SoleRowAxis()) {
    return {b.Transpose(b.Gather(op.Input(0), windows.Rows(), *axis), windows.Layout(*axis))};
  }
  return {b.Transpose(b.Gather(windows.Table(op.Input(0)), windows.Rows()), windows.Layout())};
}

// Where the updates of a scatter go. A window that does not lie wholly inside the operand is skipped: it goes to one
// more row of the table, which is cut off again.
class Targets {
 public:
  Targets(const OpContext& op, Value* operand, Value* updates) : b_(op.builder()), windows_(op, operand, op.Input(1)) {
    windows_.SetSizes(windows_.SizesOf(updates));
    Value* is_inside = b_.Scalar(DType::kBool, 1);
    rows_ = windows_.Rows(&is_inside);
    may_skip_ = is_inside->constant() == nullptr || is_inside->constant()->UniformValue() != 1;
    if (may_skip_) rows_ = b_.Where(is_inside, rows_, b_.DimOf(windows_.Table(operand), 0));
  }

  Value* Ids() const { return Flattened(b_, rows_); }

  // A row for each of Ids.
  Value* Rows(Value* updates) const {
    return RowForEachIndex(b_, b_.Transpose(updates, InversePermutation(windows_.Layout())), rows_);
  }

  Value* Table(Value* operand) const {
    Value* table = windows_.Table(operand);
    Ints pads(2 * table->rank(), 0);
    pads[table->rank()] = 1;
    return may_skip_ ? b_.Pad(table, pads) : table;
  }

  Value* FromTable(Value* table) const { return windows_.FromTable(may_skip_ ? b_.Slice(table, 0, 0, -1) : table); }

 private:
  Builder& b_;
  Windows windows_;
  Value* rows_ = nullptr;
  bool may_skip_ = false;
};

Combine CombinerOf(const OpContext& op) {
  static const std::map<std::string, Combine> combiners = {{"replace", Combine::kReplace},
                                                           {"add", Combine::kAdd},
                                                           {"multiply", Combine::kMul},
                                                           {"maximum", Combine::kMax},
                                                           {"minimum", Combine::kMin}};
  if (!combiners.contains(op.String("combiner")))
    Refuse("its function is no replacement, sum, product, minimum or maximum");
  return combiners.at(op.String("combiner"));
}

Values Scatter(OpContext& op) {
  Builder& b = op.builder();
  const Combine combine = CombinerOf(op);
  const Targets targets(op, op.Input(0), op.Input(2));
  Value* table = targets.Table(op.Input(0));
  Value* updates = targets.Rows(op.Input(2));
  Value* result = ScatterRows(b, table, targets.Ids(), updates, combine);
  if (IsFloat(table->dtype()) && (combine == Combine::kMax || combine == Combine::kMin)) {
    // ONNX's extremes may pass over NaN, and its sums do not. A Clip to zero leaves only NaN.
    result = b.Add(result, ScatterRows(b, b.Clip(table, 0, 0), targets.Ids(), b.Clip(updates, 0, 0), Combine::kAdd));
  }
  return {targets.FromTable(result)};
}

Values ComplexScatter(OpContext& op) {
  Builder& b = op.builder();
  const Combine combine = CombinerOf(op);
  if (combine == Combine::kMax || combine == Combine::kMin) Refuse("complex numbers have no minimum or maximum");
  if (IsComplex(op.Input(1)->dtype())) Refuse("an index is complex");
  const Targets targets(op, InputParts(op, 0).re, InputParts(op, 2).re);
  Parts table = EachPart(InputParts(op, 0), [&](Value* x) { return targets.Table(x); });
  const Parts updates = EachPart(InputParts(op, 2), [&](Value* x) { return targets.Rows(x); });
  if (combine == Combine::kMul) {
    const Values segments = {MakeComplex(b, updates), targets.Ids(), b.DimOf(table.re, 0)};
    const Parts product = Mul(b, table, ComplexParts(b, op.LowerAs("UnsortedSegmentProd", segments)[0]));
    // Even a factor of 1 would make NaN of an infinity.
    Value* is_hit = AlongFirstAxis(b, b.Greater(CountIds(b, segments[1], segments[2]), 0), table.re->rank());
    table = {b.Where(is_hit, product.re, table.re), b.Where(is_hit, product.im, table.im)};
  } else {
    table = {ScatterRows(b, table.re, targets.Ids(), updates.re, combine),
             ScatterRows(b, table.im, targets.Ids(), updates.im, combine)};
  }
  return {MakeComplex(b, EachPart(table, [&](Value* x) { return targets.FromTable(x); }))};
}

// XlaGather and XlaScatter have their dimension numbers in a message, with the same fields for both.
Handler WithUnpackedAxes(std::string_view name) {
  return [name](OpContext& op) {
    std::map<uint64_t, Ints> fields = IntegerFields(op.String("dimension_numbers"));
    const Attrs attrs = {
        {"window_dims", fields[1]},           {"collapsed_dims", fields[2]},
        {"indexed_dims", fields[3]},          {"index_vector_dim", fields[4].empty() ? 0 : fields[4].back()},
        {"operand_batching_dims", fields[5]}, {"index_batching_dims", fields[6]}};
    if (fields.begin()->first != 1 || fields.rbegin()->first != 6) Refuse("dimension_numbers has an unknown field");
    return op.LowerAs(name, op.inputs(), op.attrs().With(attrs));
  };
}

}  // namespace

void RegisterXlaIndexingOps(Registry& registry) {
  AddMovingOp(registry, "stablehlo.gather", Gather);
  registry.Add("stablehlo.scatter", Scatter);
  registry.AddComplex("stablehlo.scatter", ComplexScatter);
  registry.Add("XlaGather", WithUnpackedAxes("stablehlo.gather")).AnyType();
  registry.Add("XlaScatter", WithUnpackedAxes("stablehlo.scatter"))
      .AnyType()
      .Limits("The function must be a replacement, sum, product, minimum or maximum.");
}

}  // namespace tf2onnx
