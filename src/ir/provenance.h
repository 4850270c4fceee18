#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace tf2onnx {

// A tensor of the user's model: an output of a TensorFlow node or of a Keras layer, or a tensor of a TFLite subgraph.
struct SourceTensor {
  // How a value stands for a quantized TFLite tensor.
  enum class Encoding : uint8_t { kStored, kDequantized, kUnsigned };

  SourcePtr node;  // For TFLite, the tensor's name and its operator.
  int output = 0;  // For TFLite, the tensor's index in its subgraph.
  DType dtype = DType::kInvalid;
  size_t depth = 0;  // How many loops and branches are around it.
  int call = 0;      // Of a Keras layer: how many calls of that layer come before this one.
  int subgraph = 0;
  Encoding encoding = Encoding::kStored;
};

// Says that a value is reshape(transpose(tensor, permutation)), in its own element type.
struct HeldTensor {
  std::shared_ptr<const SourceTensor> tensor;
  Ints permutation{};  // Empty if the axes are in their order.
  bool is_reshaped = false;
};

// Which tensors of the user's model each value holds. The graph reports its changes here, so a pass need not:
//  - ReplaceAllUsesWith states that two values are equal, and hands the tensors on.
//  - A node that is edited in place may compute something else, if a later part of the same rewrite makes up for it.
//    So when a rewrite is finished, each value on a path from one of its edits to another of its changes is forgotten.
//
// Folding the Mul of Conv -> Add -> Mul into the weights edits the Conv and the Add, and replaces the Mul's result by
// the Add's. Both lose their own tensors, and the Add's result gets that of the Mul.
//
// A pass that never calls FinishRewrite counts as one rewrite, which can cost entries but never makes a false one.
class Provenance {
 public:
  explicit Provenance(const Graph& root) : root_(root) {}

  // Also tells what the value is a Transpose, a reshape or a wider Cast of, as such nodes come and go.
  // Constants are shared by unrelated nodes, and remember nothing.
  void Add(const Value& value, const HeldTensor& held);
  // Valid between rewrites, until the next change.
  std::span<const HeldTensor> TensorsOf(const Value& value) const;

  void OnEdit(const Node& node);
  void OnReplace(const Value& old_value, const Value& replacement);
  void FinishRewrite();

 private:
  friend class ValuePreservingEdits;
  struct Replacement {
    const Value* value;
    std::vector<HeldTensor> tensors;
    bool follows_edit;
  };

  void ForgetChangedValues();
  void Forget(const Value& value);

  const Graph& root_;
  std::vector<std::vector<HeldTensor>> by_value_;
  // Of the rewrite that is under way.
  std::vector<const Node*> edited_;
  std::vector<Replacement> replacements_;
  int preserving_scopes_ = 0;
};

// To be called where the model computes its outputs rightly again. Does nothing unless provenance is tracked.
void FinishRewrite(const Graph& graph);

// While one exists, the caller vouches that its edits change no value that holds a tensor.
class ValuePreservingEdits {
 public:
  explicit ValuePreservingEdits(const Graph& graph);
  ValuePreservingEdits(const ValuePreservingEdits&) = delete;
  ValuePreservingEdits& operator=(const ValuePreservingEdits&) = delete;
  ~ValuePreservingEdits();

 private:
  Provenance* provenance_;
};

}  // namespace tf2onnx
