// Convolutions: plain, grouped, depthwise, transposed and fused.

#include <algorithm>
#include <string>
#include <string_view>

#include "lower/registry.h"
#include "lower/shared/indexing.h"
#include "lower/shared/matrices.h"
#include "lower/shared/windows.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// TensorFlow's filters are [kernel..., in, out], and ONNX's [out, in, kernel...].
Value* OnnxWeights(Builder& b, Value* filter, int64_t rank) {
  return b.Transpose(filter, Concatenated({rank - 1, rank - 2}, Iota(0, rank - 2)));
}

// From [kernel..., channels, multiplier] to [channels * multiplier, 1, kernel...].
Value* DepthwiseWeights(Builder& b, Value* filter) {
  const int64_t rank = filter->rank();
  if (filter->dim(-1) == 1) return b.Transpose(filter, Concatenated({rank - 2, rank - 1}, Iota(0, rank - 2)));
  return OnnxWeights(b, b.Reshape(filter, {b.ShapeOf(filter, 0, rank - 2), 1, -1}), rank);
}

std::optional<int64_t> DepthwiseGroups(const Value* filter, const Dim& channels) {
  const Dim& known = filter->dim(-2).is_static() ? filter->dim(-2) : channels;
  return known.is_static() ? std::optional(known.value()) : std::nullopt;
}

// TensorFlow infers groups from the depths of the image and the filter.
int64_t ImpliedGroups(const Dim& channels, const Value* weights) {
  const Dim& depth = weights->dim(1);
  if (!channels.is_static() || !depth.is_static()) return 1;
  if (depth == 0 || channels == 0 || channels.value() % depth.value() != 0) {
    Refuse("an image of ", channels, " channels does not fit a filter of depth ", depth);
  }
  return channels.value() / depth.value();
}

ImageLayout LayoutOf(const OpContext& op) {
  const Ints& strides = op.IntList("strides");
  if (strides.size() < 3) Refuse("strides ", ToString(strides), " have no entry for a spatial axis");
  return {op, std::ssize(strides)};
}

Window WindowOf(const OpContext& op, const ImageLayout& layout, Value* weights) {
  return Window::Of(op, layout, op.IntList("strides"), op.attrs().IntList("dilations", {}))
      .SetKernelOf(op.builder(), weights);
}

Value* PlainConvolution(const OpContext& op, Value* image, Value* filter) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  Value* x = layout.ToOnnx(b, image);
  Value* weights = OnnxWeights(b, filter, layout.rank());
  const int64_t groups = std::max(op.attrs().Int("groups", 1), ImpliedGroups(x->dim(1), weights));
  return layout.FromOnnx(b, Convolve(b, x, weights, WindowOf(op, layout, weights), groups));
}

Values Conv(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  if (op.attrs().Int("batch_dims", 1) == 1) return {PlainConvolution(op, x, op.Input(1))};
  const int64_t kept = LayoutOf(op).rank() - 1;
  return {RestoreBatch(b, PlainConvolution(op, FlattenBatch(b, x, kept), op.Input(1)), x, kept)};
}

Values DepthwiseConv(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  Value* x = layout.ToOnnx(b, op.Input(0));
  Value* filter = WithRank(b, op.Input(1), layout.rank());
  Value* weights = DepthwiseWeights(b, filter);
  const Window window = WindowOf(op, layout, weights);
  if (const std::optional<int64_t> groups = DepthwiseGroups(filter, x->dim(1))) {
    return {layout.FromOnnx(b, Convolve(b, x, weights, window, *groups))};
  }
  // Conv's groups are an attribute, so the windows are multiplied out.
  const int64_t rank = layout.rank();
  Ints kernel_axes;
  Ints count_axes;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    kernel_axes.push_back(2 * axis + 2);
    count_axes.push_back(2 * axis);
  }
  Value* patches = b.Unsqueeze(Patches(b, b.Transpose(x, ToChannelsLast(rank)), window), {-1});
  Value* y = b.Reduce("ReduceSum", b.Mul(patches, b.Unsqueeze(filter, count_axes)), kernel_axes);
  y = b.Reshape(y, {b.ShapeOf(y, 0, -2), b.Mul(b.DimOf(y, -2), b.DimOf(y, -1))});
  return {layout.FromOnnx(b, b.Transpose(y, ToChannelsFirst(rank)))};
}

// Groups are an attribute, so each channel becomes an image of its own. That holds a plane for each element of the
// kernel, which a transposed convolution only has to move into place.
Value* TransposedDepthwiseOfAnyDepth(Builder& b, Value* y, Value* filter, const Window& window, const Values& sizes) {
  Value* batch = b.DimOf(y, 0);
  Value* channels = b.DimOf(filter, 2);
  Value* area = b.Mul(b.DimOf(filter, 0), b.DimOf(filter, 1));
  Value* taps = b.Transpose(b.Reshape(filter, {area, channels, b.DimOf(filter, 3)}), {1, 0, 2});
  Value* pixels = b.Reshape(y, {batch, channels, b.DimOf(filter, 3), b.Mul(b.DimOf(y, 2), b.DimOf(y, 3))});
  Value* planes = b.Reshape(b.MatMul(taps, pixels), {b.Mul(batch, channels), area, b.ShapeOf(y, 2)});
  Value* indices = b.Range(0, area);
  Value* moves =
      b.Reshape(b.Cast(b.Equal(b.Unsqueeze(indices, {1}), indices), y->dtype()), {area, 1, b.ShapeOf(filter, 0, 2)});
  return b.Reshape(ConvolveTransposed(b, planes, moves, window, sizes), {batch, channels, b.Vector(sizes)});
}

// The gradient with respect to the input, which is how TensorFlow writes a transposed convolution.
Values ConvBackpropInput(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  const bool takes_image = op.name() == "Conv3DBackpropInput";
  Value* shape = takes_image ? b.ShapeOf(WithRank(b, op.Input(0), layout.rank())) : b.Int64(op.Input(0));
  // Conv2DBackpropInput also takes just the height and the width.
  const bool is_spatial = shape->StaticDims() == Ints{layout.rank() - 2};
  Values sizes;
  if (!shape->StaticDims()) {
    Value* first = b.Where(b.Equal(b.SizeOf(shape), layout.rank()), layout.SpatialAxes()[0], 0);
    for (int64_t i = 0; i + 2 < layout.rank(); ++i) sizes.push_back(b.Gather(shape, b.Add(first, i)));
  } else {
    for (const int64_t axis : is_spatial ? Iota(0, layout.rank() - 2) : layout.SpatialAxes()) {
      sizes.push_back(b.Gather(shape, axis));
    }
  }
  const bool has_channels = shape->StaticDims() == Ints{layout.rank()};
  const Dim channels = has_channels ? SymbolicSize(b.Gather(shape, layout.channel_axis())) : Dim::Unknown();

  Value* filter = WithRank(b, op.Input(1), layout.rank());
  const bool is_depthwise = op.name().starts_with("Depthwise");
  Value* weights = is_depthwise ? DepthwiseWeights(b, filter) : OnnxWeights(b, filter, layout.rank());
  const std::optional<int64_t> groups =
      is_depthwise ? DepthwiseGroups(filter, channels) : ImpliedGroups(channels, weights);
  Value* y = layout.ToOnnx(b, op.Input(2));
  const Window window = WindowOf(op, layout, weights);
  return {layout.FromOnnx(b, groups ? ConvolveTransposed(b, y, weights, window, sizes, *groups)
                                    : TransposedDepthwiseOfAnyDepth(b, y, filter, window, sizes))};
}

// Grappler's fusion of a convolution with the ops that `fused_ops` lists, whose operands follow the filter.
Values FusedConv(OpContext& op) {
  if (op.attrs().String("filter_format", "HWIO") != "HWIO") Refuse("only the HWIO filter format is supported");
  Builder& b = op.builder();
  Value* y = op.name() == "_FusedConv2D" ? Conv(op)[0] : DepthwiseConv(op)[0];
  int64_t next = 2;
  for (const std::string& step : op.attrs().StringList("fused_ops")) {
    if (step == "BiasAdd") {
      y = op.LowerAs(step, {y, op.Input(next++)})[0];
    } else if (step == "Add") {
      y = b.Add(y, op.Input(next++));
    } else if (step == "FusedBatchNorm") {
      const Values inputs = {y, op.Input(next), op.Input(next + 1), op.Input(next + 2), op.Input(next + 3)};
      y = op.LowerAs(step, inputs, {{"is_training", 0}})[0];
      next += 4;
    } else if (step == "LeakyRelu") {
      y = b.Op(step, {y}, {{"alpha", op.Float("leakyrelu_alpha")}});
    } else if (step == "Relu" || step == "Relu6" || step == "Elu" || step == "Sigmoid" || step == "Tanh") {
      y = op.LowerAs(step, {y})[0];
    } else {
      Refuse("the fused op ", Quoted(step), " is not supported");
    }
  }
  return {y};
}

Values FusedPadConv(OpContext& op) {
  Value* x = op.Input(0);
  if (op.name() == "FusedResizeAndPadConv2D") {
    const Attrs attrs = {{"align_corners", op.Int("resize_align_corners")}, {"half_pixel_centers", 0}};
    x = op.builder().Cast(op.LowerAs("ResizeBilinear", {x, op.Input(1)}, attrs, {DType::kFloat32})[0], x->dtype());
  }
  return {PlainConvolution(op, op.LowerAs("MirrorPad", {x, op.Input(-2)})[0], op.Input(-1))};
}

}  // namespace

void RegisterConvolutionOps(Registry& registry) {
  const std::string groups =
      "If the number of channels is unknown, an If tells at run time whether the convolution is grouped.";
  const std::string transposed = "If the number of channels is unknown, it is ungrouped, like TensorFlow's CPU kernel.";
  registry.Add({"Conv", "Conv3D"}, Conv).Limits(groups);
  registry.Add("Conv2D", WithoutUnitAxis(Conv)).Limits(groups);
  registry.Add("DepthwiseConv2dNative", WithoutUnitAxis(DepthwiseConv));
  registry.Add("Conv2DBackpropInput", WithoutUnitAxis(ConvBackpropInput, 2)).Limits(transposed);
  registry.Add({"Conv3DBackpropInput", "Conv3DBackpropInputV2"}, ConvBackpropInput).Limits(transposed);
  registry.Add("DepthwiseConv2dNativeBackpropInput", ConvBackpropInput);
  registry.Add({"_FusedConv2D", "_FusedDepthwiseConv2dNative"}, FusedConv)
      .Limits("Fuses BiasAdd, Add, FusedBatchNorm, Relu, Relu6, Elu, LeakyRelu, Sigmoid and Tanh.");
  registry.Add({"FusedPadConv2D", "FusedResizeAndPadConv2D"}, FusedPadConv);
}

}  // namespace tf2onnx
