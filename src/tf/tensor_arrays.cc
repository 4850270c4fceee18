#include <algorithm>
#include <optional>

#include "tf/stateful_ops.h"

// A TensorArray is a resource whose value is a TensorList. Its "flow" only orders the ops, so it is passed on
// unchanged.

namespace tf2onnx::tf {
namespace {

using enum Resource::Kind;

Tensor ShapeTensor(const PartialShape& shape) {
  if (!shape) return Tensor::FromInts(DType::kInt32, {}, {-1});
  return Tensor::FromInts(DType::kInt32, {std::ssize(*shape)}, *shape);
}

// What the array declares of its elements, and what one op adds to that.
Value* ElementShape(const StatefulOp& op, const Resource& array, PartialShape shape = std::nullopt) {
  const PartialShape& declared = array.attrs.ShapeValue("element_shape");
  if (!shape) shape = declared;
  if (shape && declared && shape->size() == declared->size()) {
    for (size_t i = 0; i < shape->size(); ++i) (*shape)[i] = std::max((*shape)[i], (*declared)[i]);
  }
  return op.trace.Constant(ShapeTensor(shape));
}

Attrs ListAttrs(const Resource& array) {
  return {{"element_dtype", array.attrs.DataType("dtype")}, {"shape_type", DType::kInt32}};
}

bool IsIota(const Value& indices) {
  if (const Node* range = indices.ProducerIf("Range")) {
    return range->inputs().size() == 3 && range->input(0)->ConstantScalar() == 0.0 &&
           range->input(2)->ConstantScalar() == 1.0;
  }
  const std::optional<Ints> values = indices.ConstantInts();
  return values && indices.rank() == 1 && IsIdentityPermutation(*values);
}

// Whether `indices` provably count from 0 up to `size`.
bool CountsTo(const Value& indices, const Value* size) {
  if (size == nullptr || !IsIota(indices)) return false;
  if (indices.constant() == nullptr) return indices.producer()->input(1) == size;
  return size->ConstantScalar() == static_cast<double>(indices.constant()->size());
}

Values Create(const StatefulOp& op) {
  Resource array = {.kind = kTensorArray, .attrs = op.attrs};
  array.initial =
      op.trace.Emit("TensorListReserve", {ElementShape(op, array), op.Input(0)}, DType::kVariant, ListAttrs(array));
  if (!op.attrs.Bool("dynamic_size")) array.size = op.Input(0);
  return {op.trace.AddResource(std::move(array), /*is_global=*/false).handle,
          op.trace.Constant(Tensor::Scalar(DType::kFloat32, 0))};
}

Values Size(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  return {array.size ? array.size : op.trace.Emit("TensorListLength", {op.trace.Read(array)}, DType::kInt32)};
}

Values ReadItem(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  return {op.trace.Emit("TensorListGetItem", {op.trace.Read(array), op.Input(1), ElementShape(op, array)},
                        op.output_types[0], ListAttrs(array))};
}

Values WriteItem(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  const Attrs attrs = ListAttrs(array).With({{"resize_if_index_out_of_bounds", array.size == nullptr ? 1 : 0}});
  op.trace.Write(array, op.trace.Emit("TensorListSetItem", {op.trace.Read(array), op.Input(1), op.Input(2)},
                                      DType::kVariant, attrs));
  return {op.Input(3)};
}

// Fills an empty array from the start, which needs no copy of the tensor.
Value* Unstacked(const StatefulOp& op, const Resource& array) {
  Trace& trace = op.trace;
  Value* list =
      trace.Emit("TensorListFromTensor", {op.Input(2), ElementShape(op, array)}, DType::kVariant, ListAttrs(array));
  Value* reserved = array.initial->producer()->input(1);
  if (reserved->ConstantScalar() == 0.0 || CountsTo(*op.Input(1), reserved)) return list;
  // The array may be longer than the tensor. Where shapes show that it is not, lowering folds this away.
  Value* length = trace.Emit("TensorListLength", {list}, DType::kInt32);
  Value* size = trace.Emit("Maximum", {length, reserved}, DType::kInt32, {{"T", DType::kInt32}});
  return trace.Emit("TensorListResize", {list, size}, DType::kVariant);
}

Values Scatter(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  Value* list = op.trace.Read(array);
  op.trace.Write(array, list == array.initial && IsIota(*op.Input(1))
                            ? Unstacked(op, array)
                            : op.trace.Emit("TensorListScatterIntoExistingList", {list, op.Input(2), op.Input(1)},
                                            DType::kVariant, ListAttrs(array)));
  return {op.Input(3)};
}

Values Split(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  op.trace.Write(array, op.trace.Emit("TensorListSplit", {op.Input(1), ElementShape(op, array), op.Input(2)},
                                      DType::kVariant, ListAttrs(array)));
  return {op.Input(3)};
}

Values Gather(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  Value* list = op.trace.Read(array);
  Value* indices = op.Input(1);
  Value* shape = ElementShape(op, array, op.attrs.ShapeValue("element_shape"));
  const Value* size = array.size;
  if (const Node* range = indices->ProducerIf("Range"); range != nullptr && size == nullptr && IsIota(*indices)) {
    const Node* length = range->input(1)->ProducerIf("TensorListLength");
    if (length != nullptr && length->input(0) == list) size = length->output();
  }
  const DType dtype = op.output_types[0];
  if (CountsTo(*indices, size)) return {op.trace.Emit("TensorListStack", {list, shape}, dtype, ListAttrs(array))};
  return {op.trace.Emit("TensorListGather", {list, indices, shape}, dtype, ListAttrs(array))};
}

Values Concat(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  PartialShape shape = op.attrs.ShapeValue("element_shape_except0");
  if (shape) shape->insert(shape->begin(), -1);
  Value* no_leading_dims = op.trace.Constant(Tensor::Int64Vector({}));
  return op.trace.Append("TensorListConcatV2", {op.trace.Read(array), ElementShape(op, array, shape), no_leading_dims},
                         ListAttrs(array), op.output_types);
}

}  // namespace

void AddTensorArrayOps(StatefulHandlers& handlers) {
  handlers["TensorArrayV3"] = Create;
  handlers["TensorArraySizeV3"] = Size;
  handlers["TensorArrayReadV3"] = ReadItem;
  handlers["TensorArrayWriteV3"] = WriteItem;
  handlers["TensorArrayScatterV3"] = Scatter;
  handlers["TensorArraySplitV3"] = Split;
  handlers["TensorArrayGatherV3"] = Gather;
  handlers["TensorArrayConcatV3"] = Concat;
  handlers["TensorArrayCloseV3"] = [](const StatefulOp&) { return Values(); };
}

}  // namespace tf2onnx::tf
