// The TensorList ops. lower/shared/lists.h has the representation.

#include "lower/shared/lists.h"

#include "lower/registry.h"
#include "lower/shared/complex.h"
#include "lower/shared/counts.h"
#include "lower/shared/list_arithmetic.h"
#include "lower/shared/list_recorder.h"
#include "lower/shared/optionals.h"

namespace tf2onnx {
namespace {

Value* StoredInput(OpContext& op, int64_t index) {
  Value* x = op.Input(index);
  if (IsOptional(x)) Refuse("a list cannot hold optionals, which the gradient of a branch inside a loop needs");
  if (IsList(x)) return AsElement(op.builder(), ListOf(x));
  return IsComplex(x->dtype()) ? Interleave(op.builder(), ComplexParts(op.builder(), x)) : x;
}

Value* Restored(Builder& b, const List& list, Value* stored) {
  return list.is_complex ? MakeComplex(b, Deinterleave(b, stored)) : stored;
}

Value* RestoredItem(Builder& b, const List& list, Value* stored) {
  return list.is_ragged ? MakeList(b, ListOfElement(b, stored)) : Restored(b, list, stored);
}

Value* CountInput(OpContext& op, int64_t index) { return AsCount(op.builder(), op.Input(index)); }

Value* IndicesInput(OpContext& op, int64_t index) { return op.builder().Vector(WithoutIndexCasts(op.Input(index))); }

List NewList(OpContext& op, Value* size, int64_t shape_input) {
  return Declared(op.builder(), BlankList(op.attrs().DataType("element_dtype"), size), op.Input(shape_input));
}

// The list of input 0, for an op that reads from it and has an element shape of its own.
List ListToRead(OpContext& op, int64_t shape_input) {
  return Declared(op.builder(), ListOf(op.Input(0)), op.Input(shape_input));
}

Values Empty(OpContext& op) { return {MakeList(op.builder(), NewList(op, op.builder().Int(0), 0))}; }

Values Reserve(OpContext& op) { return {MakeList(op.builder(), NewList(op, CountInput(op, 1), 0))}; }

Values FromTensor(OpContext& op) {
  Builder& b = op.builder();
  Value* rows = StoredInput(op, 0);
  if (rows->type().is_sequence) {
    return {MakeList(b, {.element = {rows->dtype(), rows->type().shape},
                         .size = b.Op("SequenceLength", {rows}),
                         .is_ragged = true,
                         .is_blank = false,
                         .sequence = rows})};
  }
  return {MakeList(b, WithRows(b, NewList(op, b.DimOf(rows, 0), 1), rows, nullptr, false))};
}

Values Scatter(OpContext& op) {
  Builder& b = op.builder();
  const List list = NewList(op, LargerCount(b, b.Int(0), CountInput(op, 3)), 2);
  return {MakeList(b, WithRows(b, list, StoredInput(op, 0), IndicesInput(op, 1), true))};
}

Values ScatterIntoExistingList(OpContext& op) {
  Builder& b = op.builder();
  return {MakeList(b, WithRows(b, ListOf(op.Input(0)), StoredInput(op, 1), IndicesInput(op, 2), true))};
}

Values Split(OpContext& op) {
  Builder& b = op.builder();
  return {MakeList(b, WithPieces(b, NewList(op, b.Int(0), 1), StoredInput(op, 0), IndicesInput(op, 2)))};
}

// The recorder of input 0, after a write. A null index appends.
Value* Recorded(OpContext& op, Value* item, Value* index, bool grows) {
  Builder& b = op.builder();
  RecordedWrite write = RecordedWriteOf(op.Input(0)).value();
  write.item = item;
  write.index = index ? index : write.size;
  if (write.size && grows) write.size = LargerCount(b, write.size, b.Add(write.index, 1));
  if (write.happened) write.happened = b.Scalar(DType::kBool, 1);
  return MakeRecorder(b, write);
}

Values SetItem(OpContext& op) {
  Builder& b = op.builder();
  Value* index = CountInput(op, 1);
  Value* item = StoredInput(op, 2);
  const bool grows = op.attrs().Bool("resize_if_index_out_of_bounds", false);
  if (RecordedWriteOf(op.Input(0))) return {Recorded(op, item, index, grows)};
  List list = ListOf(op.Input(0));
  if (grows) list = Resized(b, list, LargerCount(b, list.size, b.Add(index, 1)));
  return {MakeList(b, WithItem(b, list, index, item))};
}

Values PushBack(OpContext& op) {
  Builder& b = op.builder();
  Value* item = StoredInput(op, 1);
  if (RecordedWriteOf(op.Input(0))) return {Recorded(op, item, nullptr, true)};
  return {MakeList(b, WithAppended(b, ListOf(op.Input(0)), item))};
}

Values PopBack(OpContext& op) {
  Builder& b = op.builder();
  const List list = ListOf(op.Input(0));
  Value* last = b.Sub(list.size, 1);
  return {op.IsOutputUsed(0) ? MakeList(b, Resized(b, list, last)) : nullptr,
          RestoredItem(b, list, ReadItem(b, ListToRead(op, 1), last))};
}

Values Resize(OpContext& op) {
  return {MakeList(op.builder(), Resized(op.builder(), ListOf(op.Input(0)), CountInput(op, 1)))};
}

Values GetItem(OpContext& op) {
  if (const std::optional<RecordedWrite> write = RecordedWriteOf(op.Input(0))) {
    const auto answer = write->answers.find(op.node().id());
    return {Restored(op.builder(), {.is_complex = IsComplex(op.OutputType())},
                     answer != write->answers.end() ? answer->second : write->item)};
  }
  const List list = ListToRead(op, 2);
  return {RestoredItem(op.builder(), list, ReadItem(op.builder(), list, CountInput(op, 1)))};
}

Values Gather(OpContext& op) {
  const List list = ListToRead(op, 2);
  return {Restored(op.builder(), list, ReadItems(op.builder(), list, IndicesInput(op, 1)))};
}

Values Stack(OpContext& op) {
  const List list = ListToRead(op, 1);
  return {Restored(op.builder(), list, Stacked(op.builder(), list))};
}

Values Concat(OpContext& op) {
  Builder& b = op.builder();
  List list = ListToRead(op, 1);
  if (op.Input(2)->StaticDims() != Ints{0}) list = WithLeadingDims(b, list, op.Input(2));
  return {Restored(b, list, Concatenated(b, list)), op.IsOutputUsed(1) ? LeadingDims(b, list) : nullptr};
}

Values Length(OpContext& op) {
  const std::optional<RecordedWrite> write = RecordedWriteOf(op.Input(0));
  return {op.builder().Cast(write ? write->size : ListOf(op.Input(0)).size, DType::kInt32)};
}

Values DeclaredElementShape(OpContext& op) {
  Builder& b = op.builder();
  const List list = ListOf(op.Input(0));
  if (list.declared == nullptr) return {b.Scalar(op.OutputType(), -1)};
  return {b.Cast(list.is_complex ? b.Slice(list.declared, 0, 0, -1) : list.declared, op.OutputType())};
}

}  // namespace

void RegisterListsOps(Registry& registry) {
  const std::string limits =
      "A list needs opset 13 unless it is written at constant positions, from one tensor, or once in each step of a "
      "loop. A list may hold lists, if each of those holds real tensors of one shape.";
  registry.Add("EmptyTensorList", Empty).Limits(limits);
  registry.Add("TensorListReserve", Reserve).Limits(limits);
  registry.Add("TensorListFromTensor", FromTensor).AnyType();
  registry.Add("TensorListScatterV2", Scatter).AnyType();
  registry.Add("TensorListScatterIntoExistingList", ScatterIntoExistingList).AnyType();
  registry.Add("TensorListSplit", Split).AnyType();
  registry.Add("TensorListSetItem", SetItem).AnyType();
  registry.Add("TensorListPushBack", PushBack).AnyType();
  registry.Add("TensorListPopBack", PopBack).AnyType();
  registry.Add("TensorListResize", Resize);
  registry.Add("TensorListGetItem", GetItem).AnyType();
  registry.Add("TensorListGather", Gather).AnyType();
  registry.Add("TensorListStack", Stack).AnyType();
  registry.Add("TensorListConcatV2", Concat).AnyType();
  registry.Add("TensorListLength", Length);
  registry.Add("TensorListElementShape", DeclaredElementShape);
}

}  // namespace tf2onnx
