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

Values Scatter(const StatefulOp& op) {
  Resource& array = op.Target(kTensorArray);
  op.trace.Write(array,
                 op.trace.Emit("TensorListScatterIntoExistingList", {op.trace.Read(array), op.Input(2), op.Input(1)},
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

void SimplifyUnstackedArrays(Graph& graph) {
  for (Node* node : graph.NodesWithRegions()) {
    if (!node->Is("TensorListScatterIntoExistingList") || node->inputs().size() != 3) continue;
    // Only those made from a TensorArray have "shape_type".
    const Node* reserve = node->input(0)->ProducerIf("TensorListReserve");
    const Value& indices = *node->input(2);
    if (reserve == nullptr || !node->attrs().Has("shape_type") || !IsIota(indices)) continue;
    // The array may be longer than the tensor, but reads of the elements that were written cannot tell.
    const bool only_read =
        std::ranges::all_of(node->output()->uses(), [](const Use& use) { return use.user->Is("TensorListGetItem"); });
    if (!only_read && !CountsTo(indices, reserve->input(1))) continue;

    Node* view = node->graph()->InsertBefore(node, "TensorListFromTensor", {node->input(1), reserve->input(0)},
                                             node->attrs(), 1);
    view->set_source(node->source());
    view->output()->set_type(node->output()->type());
    node->output()->ReplaceAllUsesWith(view->output());
  }
}

}  // namespace tf2onnx::tf
