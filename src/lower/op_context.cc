#include "lower/op_context.h"

#include <algorithm>

#include "lower/lowerer.h"

namespace tf2onnx {

OpContext::OpContext(Lowerer& lowerer, Builder& builder, const Node& node, Values inputs)
    : lowerer_(lowerer),
      builder_(builder),
      node_(node),
      name_(node.op()),
      inputs_(std::move(inputs)),
      attrs_(&node.attrs()) {
  for (const Value* output : node.outputs()) output_types_.push_back(output->dtype());
}

Value* OpContext::Input(int64_t index) const {
  const int64_t position = index < 0 ? index + std::ssize(inputs_) : index;
  if (position < 0 || position >= std::ssize(inputs_) || !inputs_[position]) Refuse("input ", index, " is missing");
  return inputs_[position];
}

Values OpContext::Inputs(int64_t begin, int64_t end) const {
  const int64_t count = std::ssize(inputs_);
  const auto position = [&](int64_t index) { return std::clamp<int64_t>(index < 0 ? index + count : index, 0, count); };
  return {inputs_.begin() + position(begin), inputs_.begin() + std::max(position(begin), position(end))};
}

const Tensor& OpContext::ConstantInput(int64_t index, std::string_view what) const {
  const Tensor* tensor = builder_.ForceConstant(Input(index));
  if (tensor == nullptr) Refuse(what, " must be constant, but is computed at run time");
  return *tensor;
}

int64_t OpContext::ConstantInt(int64_t index, std::string_view what) const {
  const Tensor& tensor = ConstantInput(index, what);
  if (tensor.size() != 1) Refuse(what, " must be one number, but has shape ", ToString(tensor.dims()));
  return tensor.ToInts()[0];
}

double OpContext::ConstantFloat(int64_t index, std::string_view what) const {
  const Tensor& tensor = ConstantInput(index, what);
  if (tensor.size() != 1) Refuse(what, " must be one number, but has shape ", ToString(tensor.dims()));
  return tensor.ToDoubles()[0];
}

DType OpContext::OutputType(size_t index) const {
  if (index >= output_types_.size()) Refuse("output ", index, " is missing");
  return output_types_[index];
}

bool OpContext::IsOutputUsed(size_t index) const {
  return index < output_types_.size() && (!has_node_outputs_ || !node_.output(index)->uses().empty());
}

void OpContext::Warn(const std::string& message) const { lowerer_.diagnostics_.Warn(message, node_.source()); }

void OpContext::RequireOpset(int opset, std::string_view what) const {
  if (builder_.opset() < opset) RefuseBelowOpset(opset, what, " needs opset ", opset);
}

Values OpContext::LowerAs(std::string_view op, Values inputs, const Attrs& attrs,
                          std::vector<DType> output_types) const {
  const Attrs merged = attrs_->With(attrs);
  OpContext other = *this;
  other.name_ = op;
  other.inputs_ = std::move(inputs);
  other.attrs_ = &merged;
  if (!output_types.empty()) {
    other.output_types_ = std::move(output_types);
    other.has_node_outputs_ = false;
  }
  return lowerer_.RunHandler(other);
}

Values OpContext::LowerRegion(size_t index, Builder& builder, const Values& arguments) const {
  return lowerer_.LowerRegion(node_.region(index), builder, arguments);
}

}  // namespace tf2onnx
