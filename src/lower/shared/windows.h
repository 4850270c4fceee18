#pragma once

#include <optional>
#include <string_view>

#include "lower/registry.h"

// Layouts and sliding windows, for convolutions, pools and patches. Images are channels first unless noted.

namespace tf2onnx {

// Where a TensorFlow op keeps its channels. ONNX's image ops want them first, so handlers put Transposes around
// those ops, and the layout pass cancels them between neighbours.
class ImageLayout {
 public:
  ImageLayout(std::string_view data_format, int64_t rank);
  // By the node's data_format, or channels last if it has none.
  ImageLayout(const OpContext& op, int64_t rank) : ImageLayout(op.attrs().String("data_format", "NHWC"), rank) {}

  int64_t rank() const { return rank_; }
  int64_t channel_axis() const { return channels_last_ ? rank_ - 1 : 1; }
  Ints SpatialAxes() const { return channels_last_ ? Iota(1, rank_ - 1) : Iota(2, rank_); }
  // The spatial entries of an attribute that has one for each axis. Refuses any other entry but 1.
  Ints SpatialEntries(const Ints& entries, std::string_view what) const;

  Value* ToOnnx(Builder& b, Value* x) const;
  Value* FromOnnx(Builder& b, Value* y) const;

 private:
  bool channels_last_;
  int64_t rank_;
};

// `x`, known to have the rank that its op demands.
Value* WithRank(Builder& b, Value* x, int64_t rank);
// What is known of an int64 scalar that holds a size.
Dim SymbolicSize(const Value* scalar);

// How a kernel slides over an image. Every list has an entry for each spatial axis.
struct Window {
  Values kernel{};  // Scalars.
  Ints strides{};
  Ints dilations{};
  bool is_same = false;
  Ints pads{};  // Unless `is_same`: every axis's leading amount, then every trailing one.

  // Reads the node's padding and explicit_paddings. The lists have an entry for each axis of the layout, and
  // `dilations` may be empty. The kernel is left to the caller.
  static Window Of(const OpContext& op, const ImageLayout& layout, const Ints& strides, const Ints& dilations = {});
  Window& SetKernel(const Builder& b, const Ints& sizes);
  // From weights laid out as ONNX's Conv has them.
  Window& SetKernelOf(Builder& b, Value* weights);

  int64_t rank() const { return std::ssize(strides); }
  std::optional<Ints> StaticKernel() const;
  // The span of the dilated kernel.
  Dim Extent(int64_t axis) const { return (SymbolicSize(kernel[axis]) - 1) * dilations[axis] + 1; }
  Value* Extent(Builder& b, int64_t axis) const;
  // How many windows fit along an axis of `size` elements.
  Dim Count(int64_t axis, const Dim& size) const;
  // The padding of an image with these spatial sizes, laid out as `pads`. The first gives it if it never varies.
  std::optional<Ints> StaticPads(const Shape& sizes) const;
  Values Pads(Builder& b, const Values& sizes) const;
  // kernel_shape, strides and dilations.
  Attrs Attributes() const;
};

// The operand and attributes of an ONNX op that slides a window.
struct Sliding {
  Value* input;
  Attrs attrs;
  Values pads{};  // What was added to `input`, if no attribute can say it.
};
// A null `fill` is zero.
Sliding PrepareSliding(Builder& b, Value* x, const Window& window, Value* fill = nullptr);

Values SpatialSizes(Builder& b, Value* x);

Value* Convolve(Builder& b, Value* x, Value* weights, const Window& window, int64_t groups = 1);
// The gradient of Convolve with respect to an image of these spatial sizes.
Value* ConvolveTransposed(Builder& b, Value* y, Value* weights, const Window& window, const Values& sizes,
                          int64_t groups = 1);

// TensorFlow writes a 1-D convolution or pool as a 2-D one between ExpandDims and Squeeze. For such a node, this
// runs `handler` without the unit axis, so that both cancel. The image is input `image_index`; if that is not
// input 0, then input 0 is the result's shape.
Handler WithoutUnitAxis(Handler handler, int64_t image_index = 0);

// The windows of a channels-last image, as [batch, windows 0, kernel 0, windows 1, kernel 1, ..., channels].
Value* Patches(Builder& b, Value* x, const Window& window);

}  // namespace tf2onnx
