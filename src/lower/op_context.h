#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "builder/builder.h"

namespace tf2onnx {

class Lowerer;

// What a handler sees of one TensorFlow node: its attributes, and its inputs as ONNX values.
//
// Values that ONNX has no type for (complex numbers, lists, tables) are the outputs of "internal.X" nodes, which
// handlers take apart again, so that they end up unused.
class OpContext {
 public:
  OpContext(Lowerer& lowerer, Builder& builder, const Node& node, Values inputs);

  Builder& builder() const { return builder_; }
  // The op being lowered, for handlers that serve several.
  const std::string& name() const { return name_; }
  // The TensorFlow node, for handlers that look at its neighbours or regions.
  const Node& node() const { return node_; }

  // Refuses a missing input. Negative indices count from the end.
  Value* Input(int64_t index) const;
  const Values& inputs() const { return inputs_; }
  // Inputs from `begin` up to `end`, sliced as in Python.
  Values Inputs(int64_t begin, int64_t end = INT64_MAX) const;
  // These refuse an input that is not constant, calling it `what`.
  const Tensor& ConstantInput(int64_t index, std::string_view what) const;
  Ints ConstantInts(int64_t index, std::string_view what) const { return ConstantInput(index, what).ToInts(); }
  int64_t ConstantInt(int64_t index, std::string_view what) const;
  double ConstantFloat(int64_t index, std::string_view what) const;

  size_t output_count() const { return output_types_.size(); }
  DType OutputType(size_t index = 0) const;
  bool IsOutputUsed(size_t index) const;

  const Attrs& attrs() const { return *attrs_; }
  int64_t Int(std::string_view attr) const { return attrs_->Int(attr); }
  bool Bool(std::string_view attr) const { return attrs_->Bool(attr); }
  double Float(std::string_view attr) const { return attrs_->Float(attr); }
  const std::string& String(std::string_view attr) const { return attrs_->String(attr); }
  const Ints& IntList(std::string_view attr) const { return attrs_->IntList(attr); }

  void Warn(const std::string& message) const;
  // Refuses below `opset`, as "`what` needs opset N". The legalizer does this by itself for missing ONNX ops.
  void RequireOpset(int opset, std::string_view what) const;

  // Runs the handler of another TensorFlow op. It sees this node's attributes with `attrs` laid over them (no
  // defaults are added), and `output_types`, or this node's if that is empty.
  Values LowerAs(std::string_view op, Values inputs, const Attrs& attrs = {},
                 std::vector<DType> output_types = {}) const;
  // Lowers one of the node's regions through `builder`, with `arguments` as its inputs. May be called repeatedly.
  // Throws if an output of the region failed; the nodes at fault are reported unless a later attempt succeeds.
  Values LowerRegion(size_t index, Builder& builder, const Values& arguments = {}) const;

 private:
  Lowerer& lowerer_;
  Builder& builder_;
  const Node& node_;
  std::string name_;
  Values inputs_;
  const Attrs* attrs_;
  std::vector<DType> output_types_;
  bool has_node_outputs_ = true;
};

}  // namespace tf2onnx
