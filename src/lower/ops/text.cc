// String ops that convert or join, as far as ONNX's few reach exactly.

#include <algorithm>
#include <optional>
#include <string>

#include "lower/registry.h"
#include "lower/shared/axis_view.h"
#include "lower/shared/indexing.h"
#include "lower/shared/scatter.h"
#include "lower/shared/strings.h"

namespace tf2onnx {
namespace {

Values StringToNumber(OpContext& op) { return {op.builder().Cast(op.Input(0), op.OutputType())}; }

Values StringJoin(OpContext& op) {
  Builder& b = op.builder();
  const std::string& separator = op.String("separator");
  Value* joined = op.Input(0);
  for (Value* part : op.Inputs(1)) {
    joined = Append(b, separator.empty() ? joined : Append(b, joined, Text(b, separator)), part);
  }
  return {joined};
}

// The elements of `x`, which has this shape, in the order that transposing by `perm` gives. Neither vector is empty.
Value* FlatTranspose(Builder& b, Value* x, Value* shape, Value* perm) {
  Value* coordinates = RunTimeCoordinates(b, b.Range(0, b.SizeOf(x)), b.Gather(shape, perm));
  Value* offsets = b.Mul(coordinates, b.Gather(RunTimeStrides(b, shape), perm));
  return b.Gather(Flattened(b, x), b.Reduce("ReduceSum", offsets, {1}));
}

// ReduceJoin where only the run tells the axes or the rank. A leading unit axis keeps the shape from being empty.
Value* JoinAnyAxes(const OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  Value* shape = b.Vector({1, b.ShapeOf(x)});
  Value* rank = b.DimOf(shape, 0);
  Value* joined = Flattened(b, b.Int64(op.Input(1)));
  joined = b.Add(joined, b.Where(b.Less(joined, 0), rank, 1));
  Value* is_kept = b.Equal(CountIds(b, joined, rank), 0);
  Value* kept = TruePositions(b, is_kept);
  Value* pieces = FlatTranspose(b, x, shape, b.Vector({kept, b.Slice(joined, 0, -1, INT64_MIN, -1)}));
  Value* dims = op.Bool("keep_dims") ? b.Where(is_kept, shape, 1) : b.Gather(shape, kept);
  Value* splits = b.Mul(b.Range(0, b.Add(ProductOf(b, dims), 1)), ProductOf(b, b.Gather(shape, joined)));
  Value* result = b.Reshape(JoinRows(b, pieces, splits, op.String("separator")), b.Slice(dims, 0, 1));
  const std::optional<int64_t> dropped = op.Bool("keep_dims") ? 0 : StaticSize(joined);
  if (!x->has_rank() || !dropped) return result;
  if (*dropped > x->rank()) Refuse("there are more axes to join than ", x->type(), " has");
  return b.Assume(result, UnknownShape(x->rank() - *dropped));
}

Values ReduceJoin(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  if (!x->has_rank() || !op.Input(1)->constant()) return {JoinAnyAxes(op)};
  Ints joined = NormalizeAxes(op.ConstantInts(1, "reduction_indices"), x->rank());
  // The axis that is listed first varies fastest.
  std::ranges::reverse(joined);
  Ints kept;
  Values dims;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (!Contains(joined, axis)) {
      kept.push_back(axis);
      dims.push_back(b.DimOf(x, axis));
    } else if (op.Bool("keep_dims")) {
      dims.push_back(b.Int(1));
    }
  }
  if (joined.empty()) return {x};
  x = b.Transpose(x, Concatenated(kept, joined));
  Value* row_count = ProductOf(b, b.ShapeOf(x, 0, std::ssize(kept)));
  Value* splits = b.Mul(b.Range(0, b.Add(row_count, 1)), ProductOf(b, b.ShapeOf(x, std::ssize(kept))));
  return {b.Reshape(JoinRows(b, Flattened(b, x), splits, op.String("separator")), dims)};
}

// A separator goes before a string only if the result is not empty so far.
Values UnsortedSegmentJoin(OpContext& op) {
  Builder& b = op.builder();
  Value* rows = RowForEachIndex(b, op.Input(0), op.Input(1));
  Value* row_shape = b.ShapeOf(rows, 1);
  Value* width = ProductOf(b, row_shape);
  Value* count = b.AsScalar(b.Int64(op.Input(2)));
  Value* segments = b.Unsqueeze(Flattened(b, b.Int64(op.Input(1))), {1});
  Value* targets = Flattened(b, b.Add(b.Mul(segments, width), b.Range(0, width)));
  Value* order = SortOrder(b, targets);
  Value* pieces = b.Gather(Flattened(b, rows), order);
  Value* splits = SplitsFromLengths(b, CountIds(b, targets, b.Mul(count, width)));
  if (const std::string& separator = op.String("separator"); !separator.empty()) {
    Value* filled_so_far = SplitsFromLengths(b, b.Int64(b.NotEqual(pieces, Text(b, ""))));
    Value* at_start = b.Gather(b.Gather(filled_so_far, splits), b.Gather(targets, order));
    pieces = Append(b, b.Where(b.Greater(b.Slice(filled_so_far, 0, 0, -1), at_start), Text(b, separator), Text(b, "")),
                    pieces);
  }
  return {b.Reshape(JoinRows(b, pieces, splits, ""), {count, row_shape})};
}

constexpr int64_t kWidestNGram = 64;

// For rows that are too short for any n-gram: all of their words and padding as one.
Value* WholeRows(const OpContext& op, Value* starts, Value* lengths) {
  Builder& b = op.builder();
  const std::string& separator = op.String("separator");
  if (op.Int("pad_width") > kWidestNGram)
    Refuse("with preserve_short_sequences, pad_width must be at most ", kWidestNGram);
  std::string front;
  std::string back;
  for (int64_t i = 0; i < op.Int("pad_width"); ++i) {
    absl::StrAppend(&front, op.String("left_pad"), separator);
    absl::StrAppend(&back, separator, op.String("right_pad"));
  }
  return Append(b, Append(b, Text(b, front), JoinRuns(b, op.Input(0), starts, lengths, separator)), Text(b, back));
}

// Each row gets its n-grams of the first width, then those of the second, and so on.
Values StringNGrams(OpContext& op) {
  Builder& b = op.builder();
  Value* splits = b.Int64(op.Input(1));
  Value* lengths = LengthsFromSplits(b, splits);
  Value* word_count = b.DimOf(op.Input(0), 0);
  Value* pads = b.Constant(Tensor::FromStrings({2}, {op.String("left_pad"), op.String("right_pad")}));
  Value* words = b.Concat({op.Input(0), pads}, 0);
  Values ngrams;
  Values row_ids;
  Value* totals = b.Int(0);
  for (const int64_t width : op.IntList("ngram_widths")) {
    if (width < 1 || width > kWidestNGram) Refuse("an n-gram's width must be between 1 and ", kWidestNGram);
    const int64_t padding = op.Int("pad_width") < 0 ? width - 1 : std::min(op.Int("pad_width"), width - 1);
    // Without any word at all, not even padding makes n-grams.
    Value* counts = b.Mul(b.Max(b.Add(lengths, 2 * padding - width + 1), 0), b.Min(word_count, 1));
    Value* ngram_splits = SplitsFromLengths(b, counts);
    Value* rows = RowIdsFromSplits(b, ngram_splits);
    Value* ngram = nullptr;
    for (int64_t i = 0; i < width; ++i) {
      Value* column = b.Add(PositionsInRows(b, rows, ngram_splits), i - padding);
      Value* word = b.Add(b.Gather(splits, rows), column);
      if (padding > 0)
        word = b.Where(b.Less(column, 0), -2, b.Where(b.Less(column, b.Gather(lengths, rows)), word, -1));
      ngram = i == 0 ? b.Gather(words, word)
                     : Append(b, Append(b, ngram, Text(b, op.String("separator"))), b.Gather(words, word));
    }
    ngrams.push_back(ngram);
    row_ids.push_back(rows);
    totals = b.Add(totals, counts);
  }
  // Where the padding follows the width, any word makes an n-gram.
  if (op.Bool("preserve_short_sequences") && op.Int("pad_width") >= 0) {
    Value* is_short = b.And(b.Equal(totals, 0), b.Greater(lengths, 0));
    row_ids.push_back(TruePositions(b, is_short));
    ngrams.push_back(WholeRows(op, b.Gather(splits, row_ids.back()), b.Gather(lengths, row_ids.back())));
    totals = b.Add(totals, b.Int64(is_short));
  }
  if (ngrams.empty()) Refuse("ngram_widths is empty");
  return {b.Gather(b.Concat(ngrams, 0), SortOrder(b, b.Concat(row_ids, 0))),
          b.Cast(SplitsFromLengths(b, totals), op.OutputType(1))};
}

}  // namespace

void RegisterTextOps(Registry& registry) {
  registry.Add("StringToNumber", StringToNumber)
      .Limits(
          "A string that is not a number may not raise an error. A number too large or too small for a normal float64 "
          "fails at "
          "run time.");
  registry.Add("StringJoin", StringJoin).Since(20);
  registry.Add("ReduceJoin", ReduceJoin).Since(20);
  registry.Add("UnsortedSegmentJoin", UnsortedSegmentJoin).Since(20);
  registry.Add("StringNGrams", StringNGrams).Since(20).Limits("Widths must be at most 64.");
}

}  // namespace tf2onnx
