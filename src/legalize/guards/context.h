#pragma once

#include <functional>
#include <set>

#include "builder/builder.h"

// What the guards against empty tensors share.

namespace tf2onnx {

class GuardContext {
 public:
  GuardContext(const Graph& model, const Target& target);

  const Target& target() const { return target_; }
  // Whether a convolution reads or makes an image of this size. It stops with an error on one without pixels, so such
  // a size is not zero in any run that ends.
  bool IsConvolved(const Dim& size) const { return image_sizes_.contains(size); }
  bool MayBeZero(const Dim& size) const;
  bool MayLack(const Value* x, int64_t axis) const { return !x->has_rank() || MayBeZero(x->dim(axis)); }

  // Makes the readers of `result` read `repair(result)`, which takes over its type. Meanwhile `result` has
  // `actual_shape`.
  void Repair(Value* result, std::optional<Shape> actual_shape, const std::function<Value*(Builder&)>& repair) const;

 private:
  const Target& target_;
  std::set<Dim, Dim::Order> image_sizes_;
};

// The sizes of the axes from `start` up to `end`, in one node.
Value* Sizes(Builder& b, Value* x, int64_t start, int64_t end);
// Whether a tensor of this shape is provably empty whenever `size` is zero.
bool VanishesWith(const Shape& shape, const Dim& size);
// Whether `dim` is what broadcasting made of `size` and others.
bool IsBroadcastOf(const Dim& dim, const Dim& size);

void GuardMatMul(Node& node, const GuardContext& context);
// The pools are all those of the model.
void GuardPools(const std::vector<Node*>& pools, Graph& model, const GuardContext& context);

}  // namespace tf2onnx
