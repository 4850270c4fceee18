#include "lower/shared/list_arithmetic.h"

#include <algorithm>

#include "lower/shared/counts.h"

namespace tf2onnx {
namespace {

// A list like `like`, of `element(index)` for each index.
List Generated(Builder& b, List like, const std::function<Value*(Builder&, Value* index)>& element) {
  const List empty = AsSequence(b, {.element = like.element, .size = b.Int(0)});
  like.sequence = b.Loop(like.size, nullptr, {empty.sequence}, [&](Builder& inner, Value* index, const Values& state) {
    List partial = empty;
    partial.sequence = state[0];
    return LoopStep{{WithAppended(inner, partial, element(inner, index)).sequence}};
  })[0];
  return like;
}

Value* IsWritten(Builder& b, const List& list, Value* index) {
  return list.written ? b.Gather(list.written, index) : b.Scalar(DType::kBool, 1);
}

Value* Chosen(Builder& b, Value* condition, const std::function<Value*(Builder&)>& if_true,
              const std::function<Value*(Builder&)>& if_false) {
  return b.If(
      condition, [&](Builder& inner) { return Values{if_true(inner)}; },
      [&](Builder& inner) { return Values{if_false(inner)}; })[0];
}

}  // namespace

List Zeroed(Builder& b, const List& list) {
  if (list.is_blank) return list;
  if (list.sequence) {
    return Generated(b, list,
                     [&](Builder& inner, Value* index) { return inner.FillLike(ReadItem(inner, list, index), 0); });
  }
  List zeros = list;
  if (list.rows) zeros.rows = b.FillLike(RowsWithElementShape(b, list), 0);
  for (Value*& item : zeros.items) item = item ? b.FillLike(item, 0) : nullptr;
  return zeros;
}

List Sum(Builder& b, const List& first, const List& second) {
  if (first.is_blank || second.is_blank) return first.is_blank ? second : first;
  if (first.is_ragged) Refuse("lists of lists cannot be added");
  const auto is_full = [&](const List& list) {
    return !list.positions && IsSameCount(b.DimOf(list.rows, 0), list.size);
  };
  if (first.rows && second.rows && first.element == second.element && (is_full(first) || is_full(second))) {
    List sum = first;
    sum.rows = b.Add(Stacked(b, first), Stacked(b, second));
    sum.positions = nullptr;
    return sum;
  }
  const List left = AsSequence(b, first);
  const List right = AsSequence(b, second);
  List sum = left;
  sum.element = Joined(left.element, right.element);
  sum.written = left.written && right.written ? b.Or(left.written, right.written) : nullptr;
  return Generated(b, sum, [&](Builder& inner, Value* index) {
    const auto read_left = [&](Builder& in) { return ReadItem(in, left, index); };
    const auto read_right = [&](Builder& in) { return ReadItem(in, right, index); };
    const auto add = [&](Builder& in) {
      Value* term = read_left(in);
      return in.Add(term, read_right(in));
    };
    const auto add_to_left = [&](Builder& in) { return Chosen(in, IsWritten(in, right, index), add, read_left); };
    return Chosen(inner, IsWritten(inner, left, index), add_to_left, read_right);
  });
}

List WithLeadingDims(Builder& b, const List& list, Value* leading_dims) {
  const List source = AsSequence(b, list);
  if (source.written == nullptr) return list;
  List filled = source;
  filled.written = nullptr;
  filled.is_blank = false;
  if (filled.element.shape && !filled.element.shape->empty()) filled.element.shape->front() = Dim::Unknown();
  return Generated(b, filled, [&](Builder& inner, Value* index) {
    Value* item = ReadItem(inner, source, index);
    const auto zeros = [&](Builder& in) {
      Value* length = in.Gather(leading_dims, index);
      return in.Fill({length, in.ShapeOf(item, 1)}, item->dtype(), 0);
    };
    return Chosen(inner, IsWritten(inner, source, index), [&](Builder&) { return item; }, zeros);
  });
}

}  // namespace tf2onnx
