// Pools, their gradients, and other ops that look at windows of an image.

#include <algorithm>
#include <string>

#include "lower/registry.h"
#include "lower/shared/numerics.h"
#include "lower/shared/windows.h"

namespace tf2onnx {
namespace {

// The V2 ops take the window as their last two inputs.
Ints WindowList(const OpContext& op, const std::string& name) {
  return op.name().ends_with("V2") ? op.ConstantInts(name == "ksize" ? -2 : -1, name) : op.IntList(name);
}

ImageLayout LayoutOf(const OpContext& op) { return {op, std::ssize(WindowList(op, "ksize"))}; }

Window WindowOf(const OpContext& op, const ImageLayout& layout) {
  return Window::Of(op, layout, WindowList(op, "strides"))
      .SetKernel(op.builder(), layout.SpatialEntries(WindowList(op, "ksize"), "ksize"));
}

Sliding PrepareMaxPool(Builder& b, Value* x, const Window& window) {
  return PrepareSliding(b, x, window, b.ScalarLike(x, IsFloat(x->dtype()) ? -kInfinity : LowestOf(x->dtype())));
}

// One channel of ones for an image of these spatial sizes.
Value* Ones(Builder& b, const Values& sizes, DType dtype) { return b.Fill({1, 1, b.Vector(sizes)}, dtype, 1); }

// TensorFlow pools over channels only in whole groups, and then not over space.
Value* MaxOverChannels(const OpContext& op, int64_t group) {
  const Ints window = {1, 1, 1, group};
  if (WindowList(op, "ksize") != window || WindowList(op, "strides") != window) {
    Refuse("a pool over channels must have ksize and strides ", ToString(window));
  }
  Builder& b = op.builder();
  Value* x = WithRank(b, op.Input(0), 4);
  return b.Reduce("ReduceMax", b.Reshape(x, {b.ShapeOf(x, 0, 3), b.Div(b.DimOf(x, 3), group), group}), {4});
}

Values MaxPool(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  const Ints ksize = WindowList(op, "ksize");
  if (ksize.size() == 4 && layout.channel_axis() == 3 && ksize[3] > 1) return {MaxOverChannels(op, ksize[3])};
  const Sliding sliding = PrepareMaxPool(b, layout.ToOnnx(b, op.Input(0)), WindowOf(op, layout));
  return {layout.FromOnnx(b, b.Op("MaxPool", {sliding.input}, sliding.attrs))};
}

Values AvgPool(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  const Window window = WindowOf(op, layout);
  Value* x = layout.ToOnnx(b, op.Input(0));
  const Sliding sliding = PrepareSliding(b, x, window);
  Value* y = b.Op("AveragePool", {sliding.input}, sliding.attrs);
  if (!sliding.pads.empty()) {
    // Padding does not count toward the mean.
    const Sliding coverage = PrepareSliding(b, Ones(b, SpatialSizes(b, x), x->dtype()), window);
    y = b.Div(y, b.Op("AveragePool", {coverage.input}, sliding.attrs));
  }
  return {layout.FromOnnx(b, y)};
}

struct Maxima {
  Value* values;
  Value* positions;  // Row-major, within one channel of one image. Ties go to the first.
};

Maxima FindMaxima(Builder& b, Value* x, const Window& window) {
  const Sliding sliding = PrepareMaxPool(b, x, window);
  const Values pooled = b.MultiOp("MaxPool", {sliding.input}, sliding.attrs, 2);
  Value* width = b.DimOf(sliding.input, 3);
  Value* positions = b.FloorMod(pooled[1], b.Mul(b.DimOf(sliding.input, 2), width));
  if (sliding.pads.empty()) return {pooled[0], positions};
  Value* row = b.Sub(b.Div(positions, width), sliding.pads[0]);
  Value* column = b.Sub(b.FloorMod(positions, width), sliding.pads[1]);
  return {pooled[0], b.Add(b.Mul(row, b.DimOf(x, 3)), column)};
}

Values MaxPoolWithArgmax(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout(op, 4);
  Value* x = layout.ToOnnx(b, op.Input(0));
  const Maxima maxima = FindMaxima(b, x, WindowOf(op, layout));
  Value* positions = layout.FromOnnx(b, maxima.positions);
  if (op.Bool("include_batch_in_index")) {
    Value* starts = b.Mul(b.Range(0, b.DimOf(x, 0)), b.Mul(b.DimOf(x, 2), b.DimOf(x, 3)));
    positions = b.Add(positions, b.Unsqueeze(starts, {1, 2, 3}));
  }
  Value* channels = b.DimOf(x, 1);
  Value* indices = b.Add(b.Mul(positions, channels), b.Range(0, channels));
  return {layout.FromOnnx(b, maxima.values), b.Cast(indices, op.OutputType(1))};
}

Values MaxPoolGrad(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout(op, 4);
  const Window window = WindowOf(op, layout);
  Value* x = layout.ToOnnx(b, op.Input(0));
  const auto planes = [&](Value* image) {
    return b.Reshape(image, {b.ShapeOf(x, 0, 2), b.Mul(b.DimOf(image, 2), b.DimOf(image, 3))});
  };
  Attrs attrs = {{"axis", 2}};
  if (window.Extent(0).value() > window.strides[0] || window.Extent(1).value() > window.strides[1]) {
    attrs.Set("reduction", "add");
  }
  Value* positions = planes(FindMaxima(b, x, window).positions);
  Value* gradient = planes(layout.ToOnnx(b, op.Input(2)));
  Value* sums = b.Op("ScatterElements", {b.FillLike(planes(x), 0), positions, gradient}, attrs);
  return {layout.FromOnnx(b, b.Reshape(sums, b.ShapeOf(x)))};
}

Values AvgPoolGrad(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout = LayoutOf(op);
  const Window window = WindowOf(op, layout);
  Values sizes;
  for (const int64_t axis : layout.SpatialAxes()) sizes.push_back(b.Gather(b.Int64(op.Input(0)), axis));
  Value* gradient = layout.ToOnnx(b, op.Input(1));
  Value* box = Ones(b, window.kernel, gradient->dtype());
  Value* counts = window.is_same ? Convolve(b, Ones(b, sizes, gradient->dtype()), box, window)
                                 : b.ScalarLike(gradient, CheckedProduct(window.StaticKernel().value()));
  Value* planes = b.Reshape(b.Div(gradient, counts), {-1, 1, b.ShapeOf(gradient, 2)});
  Value* spread = ConvolveTransposed(b, planes, box, window, sizes);
  return {layout.FromOnnx(b, b.Reshape(spread, {b.ShapeOf(gradient, 0, 2), b.Vector(sizes)}))};
}

Values ExtractPatches(OpContext& op) {
  Builder& b = op.builder();
  const ImageLayout layout(op, op.name() == "ExtractImagePatches" ? 4 : 5);
  const Window window = Window::Of(op, layout, op.IntList("strides"), op.attrs().IntList("rates", {}))
                            .SetKernel(b, layout.SpatialEntries(op.IntList("ksizes"), "ksizes"));
  Value* x = WithRank(b, op.Input(0), layout.rank());
  Ints perm = {0};
  for (const int64_t first : {1, 2}) {
    for (int64_t axis = 0; axis < window.rank(); ++axis) perm.push_back(first + 2 * axis);
  }
  perm.push_back(std::ssize(perm));
  Value* patches = b.Transpose(Patches(b, x, window), perm);
  Value* depth = b.Mul(b.DimOf(x, -1), CheckedProduct(window.StaticKernel().value()));
  return {b.Reshape(patches, {b.ShapeOf(patches, 0, window.rank() + 1), depth})};
}

Values Dilation(OpContext& op) {
  Builder& b = op.builder();
  Value* x = WithRank(b, op.Input(0), 4);
  Value* filter = WithRank(b, op.Input(1), 3);
  Window window = Window::Of(op, ImageLayout(op, 4), op.IntList("strides"), op.IntList("rates"));
  window.kernel = {b.DimOf(filter, 0), b.DimOf(filter, 1)};
  Value* sums = b.Add(Patches(b, x, window), b.Unsqueeze(filter, {1}));
  if (window.is_same) {
    Value* inside = Patches(b, b.Fill({1, b.ShapeOf(x, 1, 3), 1}, DType::kFloat32, 1), window);
    sums = b.Where(b.Cast(inside, DType::kBool), sums, LowestOf(x->dtype()));
  }
  return {b.Reduce("ReduceMax", sums, {2, 4})};
}

}  // namespace

void RegisterPoolingOps(Registry& registry) {
  const std::string constant_window = "ksize and strides must be constant.";
  registry.Add({"MaxPool", "MaxPool3D"}, WithoutUnitAxis(MaxPool));
  registry.Add("MaxPoolV2", MaxPool).Limits(constant_window);
  registry.Add({"AvgPool", "AvgPool3D"}, WithoutUnitAxis(AvgPool));
  registry.Add("MaxPoolWithArgmax", MaxPoolWithArgmax);
  registry.Add("MaxPoolGrad", MaxPoolGrad);
  registry.Add("MaxPoolGradV2", MaxPoolGrad).Limits(constant_window);
  registry.Add({"AvgPoolGrad", "AvgPool3DGrad"}, AvgPoolGrad);
  registry.Add({"ExtractImagePatches", "ExtractVolumePatches"}, ExtractPatches);
  registry.Add("Dilation2D", Dilation);
}

}  // namespace tf2onnx
