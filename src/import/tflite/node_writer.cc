#include "import/tflite/node_writer.h"

#include <algorithm>

#include "support/error.h"
#include "tf/op_def.h"

namespace tf2onnx::tflite {
namespace {

std::string AsNodeName(std::string_view text) {
  constexpr size_t kLongestName = 256;
  std::string name(text.substr(0, kLongestName));
  std::ranges::replace_if(name, [](char letter) { return letter == ':' || letter == '^'; }, '_');
  return name;
}

}  // namespace

std::string StemOfNodes(std::string_view tensor, int64_t index) {
  if (tensor.ends_with(":0")) tensor.remove_suffix(2);
  return tensor.empty() ? absl::StrCat("tensor_", index) : AsNodeName(tensor);
}

void NodeWriter::SetStem(std::string_view stem) { stem_ = AsNodeName(stem); }

std::string NodeWriter::UniqueName() {
  std::string name = stem_;
  while (!name_counts_.try_emplace(name, 0).second) name = absl::StrCat(stem_, "_", ++name_counts_[stem_]);
  return name;
}

Refs NodeWriter::EmitNode(const std::string& op, const Refs& inputs, Attrs attrs, const std::vector<DType>& types) {
  tf::NodeDef node = {UniqueName(), op};
  for (const Ref& input : inputs) node.inputs.push_back(input.text);
  const tf::OpDef* definition = tf::FindOpDef(op);
  const std::vector<tf::OpArg> unnamed = {{.name = "output", .count_attr = "count"}};
  Refs outputs;
  for (const tf::OpArg& argument : definition ? definition->outputs : unnamed) {
    int64_t length = 1;
    if (argument.is_type_list || !argument.count_attr.empty()) {
      const bool is_only = definition == nullptr || definition->outputs.size() == 1;
      length = is_only ? std::ssize(types) : definition->LengthOf(argument, attrs);
      if (definition && is_only && argument.is_type_list) attrs.Set(argument.type_attr, types);
      if (definition && !argument.is_type_list) attrs.Set(argument.count_attr, length);
    }
    for (int64_t i = 0; i < length; ++i) {
      const size_t position = outputs.size();
      if (position == types.size()) Refuse("it has too few outputs");
      if (!argument.type_attr.empty() && !argument.is_type_list) attrs.Set(argument.type_attr, types[position]);
      outputs.push_back({scope_ == Scope::kFunction ? absl::StrCat(node.name, ":", argument.name, ":", i)
                                                    : absl::StrCat(node.name, ":", position),
                         types[position], static_cast<int>(position)});
    }
  }
  if (outputs.size() != types.size()) Refuse("it has too many outputs");
  if (definition == nullptr) node.output_types = types;
  if (definition != nullptr && !inputs.empty() && !attrs.Has("T")) attrs.Set("T", inputs[0].dtype);

  // TFLite runs its operators in order, which matters to those that touch a resource.
  const bool is_call = op == "If" || op == "Case" || op == "While" || op == "PartitionedCall";
  if (is_call || std::ranges::count(inputs, DType::kResource, &Ref::dtype) > 0) {
    if (!last_effect_.empty()) node.inputs.push_back("^" + last_effect_);
    last_effect_ = node.name;
  }
  node.attrs = std::move(attrs);
  nodes_.push_back(std::move(node));
  return outputs;
}

Ref NodeWriter::Emit(const std::string& op, const Refs& inputs, Attrs attrs, DType dtype) {
  return EmitNode(op, inputs, std::move(attrs), {dtype})[0];
}

Ref NodeWriter::Constant(const Tensor& value) { return Emit("Const", {}, {{"value", value}}, value.dtype()); }
Ref NodeWriter::Reshaped(const Ref& x, const Ints& dims) {
  return Emit("Reshape", {x, Constant(Tensor::Int64Vector(dims))}, {}, x.dtype);
}

Ref NodeWriter::AfterEffects(const Ref& x) {
  Ref copy = Emit("Identity", {x}, {}, x.dtype);
  if (!last_effect_.empty()) nodes_.back().inputs.push_back("^" + last_effect_);
  return copy;
}

std::string NodeWriter::EmitInitializer(const std::string& op, const Refs& inputs, Attrs attrs) {
  tf::NodeDef& node = nodes_.emplace_back(tf::NodeDef{UniqueName(), op});
  for (const Ref& input : inputs) node.inputs.push_back(input.text);
  node.attrs = std::move(attrs);
  return node.name;
}

}  // namespace tf2onnx::tflite
