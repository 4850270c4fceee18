#include "eval/kernel.h"

#include "support/error.h"

namespace tf2onnx {

const Tensor& KernelCall::Input(size_t index) const {
  if (index < inputs.size()) {
    if (const std::optional<Tensor>& input = inputs[index]) return *input;
  }
  Refuse("input ", index, " is missing");
}

Tensors KernelCall::AllInputs() const {
  Tensors all;
  all.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) all.push_back(Input(i));
  return all;
}

int64_t KernelCall::Int(size_t index) const {
  if (Input(index).size() != 1) Refuse("input ", index, " is not a scalar");
  return Input(index).ToInts()[0];
}

int64_t ProductOf(const Ints& dims, int64_t begin, int64_t end) {
  return CheckedProduct(std::span(dims).subspan(begin, end - begin));
}

Ints StridesOf(const Ints& dims) {
  Ints strides(dims.size());
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) strides[axis] = ProductOf(dims, axis + 1, std::ssize(dims));
  return strides;
}

Ints BroadcastStrides(const Ints& dims, const Ints& result_dims) {
  Ints strides = StridesOf(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
  }
  return Concatenated(Ints(result_dims.size() - dims.size(), 0), strides);
}

Ints BroadcastDims(const Tensors& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) shape = BroadcastShapes(shape, ToShape(tensor.dims()));
  Ints dims;
  for (const Dim& dim : shape) dims.push_back(dim.value());
  return dims;
}

RunWalker::RunWalker(const Ints& dims, const Ints& strides_a, const Ints& strides_b) : size_(CheckedProduct(dims)) {
  for (size_t i = 0; i < dims.size() && size_ > 0; ++i) {
    if (dims[i] == 1) continue;
    Axis axis{dims[i], strides_a[i], strides_b[i]};
    if (!axes_.empty() && axes_.back().stride_a == axis.size * axis.stride_a &&
        axes_.back().stride_b == axis.size * axis.stride_b) {
      axis.size *= axes_.back().size;
      axes_.pop_back();
    }
    axes_.push_back(axis);
  }
  if (axes_.empty()) axes_.push_back({1, 0, 0});
}

void RunWalker::ForEach(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
  Ints position(axes_.size(), 0);
  int64_t a = 0;
  int64_t b = 0;
  for (int64_t dense = 0; dense < size_; dense += length()) {
    visit(dense, a, b);
    for (int64_t i = std::ssize(axes_) - 2; i >= 0; --i) {
      const Axis& axis = axes_[i];
      a += axis.stride_a;
      b += axis.stride_b;
      if (++position[i] < axis.size) break;
      position[i] = 0;
      a -= axis.size * axis.stride_a;
      b -= axis.size * axis.stride_b;
    }
  }
}

}  // namespace tf2onnx
