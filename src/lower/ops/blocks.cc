// Ops that move blocks of pixels into the channels or the batch, and back.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/onnx_ops.h"
#include "lower/registry.h"
#include "lower/shared/axis_view.h"
#include "lower/shared/windows.h"

namespace tf2onnx {
namespace {

// NCHW_VECT_C is [batch, channels / 4, height, width, 4].
Value* MoveVectorizedDepth(const OpContext& op) {
  Builder& b = op.builder();
  Value* x = b.Transpose(op.Input(0), {0, 1, 4, 2, 3});
  x = b.Reshape(x, {b.DimOf(x, 0), b.Mul(b.DimOf(x, 1), 4), b.ShapeOf(x, 3)});
  Value* y = op.LowerAs(op.name(), {x}, {{"data_format", "NCHW"}})[0];
  return b.Transpose(b.Reshape(y, {b.DimOf(y, 0), b.Div(b.DimOf(y, 1), 4), 4, b.ShapeOf(y, 2)}), {0, 1, 3, 4, 2});
}

// ONNX orders a block's channels as TensorFlow does.
Values MoveDepth(OpContext& op) {
  if (op.attrs().String("data_format", "NHWC") == "NCHW_VECT_C") return {MoveVectorizedDepth(op)};
  Builder& b = op.builder();
  const ImageLayout layout(op, 4);
  const int64_t block = op.Int("block_size");
  if (block < 1 || block > INT16_MAX) Refuse("block_size ", block, " is out of range");
  return {layout.FromOnnx(b, b.Op(op.name(), {layout.ToOnnx(b, op.Input(0))}, {{"blocksize", block}}))};
}

// The operands of SpaceToBatch and BatchToSpace, as scalars for each blocked axis.
struct Blocks {
  explicit Blocks(const OpContext& op) {
    Builder& b = op.builder();
    Value* shape = op.name().ends_with("ND") ? b.Int64(op.Input(1)) : b.Fill({2}, DType::kInt64, op.Int("block_size"));
    Value* pairs = b.Int64(op.Input(-1));
    const Dim& length = shape->dim(0).is_static() ? shape->dim(0) : pairs->dim(0);
    if (!length.is_static() || length.value() > Value::kMostElements) Refuse("the length of block_shape must be known");
    Value* margins = b.Reshape(pairs, {2 * length.value()});
    for (int64_t i = 0; i < length.value(); ++i) {
      sizes.push_back(b.Gather(shape, i));
      if (sizes.back()->ConstantScalar().value_or(1) < 1) Refuse("block sizes must be positive");
      before.push_back(b.Gather(margins, 2 * i));
      after.push_back(b.Gather(margins, 2 * i + 1));
      volume = volume ? b.Mul(volume, sizes.back()) : sizes.back();
    }
  }

  int64_t count() const { return std::ssize(sizes); }

  Values sizes;
  Values before;  // Padding, or cropping.
  Values after;
  Value* volume = nullptr;
};

// From [batch, cells 0, block 0, cells 1, block 1, ..., rest] to [block 0, block 1, ..., batch, cells 0, ..., rest].
Ints BlocksFirst(int64_t count, int64_t rank) {
  Ints perm;
  for (int64_t i = 0; i < count; ++i) perm.push_back(2 * i + 2);
  perm.push_back(0);
  for (int64_t i = 0; i < count; ++i) perm.push_back(2 * i + 1);
  return Concatenated(perm, Iota(2 * count + 1, count + rank));
}

// Runs the op on an input of unknown rank, with the axes after the blocked ones merged into one.
Value* WithTrailingAxesMerged(const OpContext& op, const Blocks& blocks) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const int64_t kept = blocks.count() + 1;
  Value* y = op.LowerAs(op.name(), {MergeTrailingAxes(b, x, kept), op.Input(1), op.Input(2)})[0];
  return b.Reshape(y, {b.ShapeOf(y, 0, kept), b.ShapeOf(x, kept)});
}

Values SpaceToBatch(OpContext& op) {
  Builder& b = op.builder();
  const Blocks blocks(op);
  Value* x = op.name().ends_with("ND") ? op.Input(0) : WithRank(b, op.Input(0), 4);
  if (!x->has_rank()) return {WithTrailingAxesMerged(op, blocks)};
  const int64_t rank = x->rank();
  if (blocks.count() >= rank) Refuse("block_shape is too long for ", x->type());
  if (blocks.count() == 0) return {x};
  Values pads(2 * rank, b.Int(0));
  std::copy(blocks.before.begin(), blocks.before.end(), pads.begin() + 1);
  std::copy(blocks.after.begin(), blocks.after.end(), pads.begin() + rank + 1);
  x = b.Pad(x, pads);

  Values split = {b.DimOf(x, 0)};
  Values merged = {b.Mul(split[0], blocks.volume)};
  for (int64_t i = 0; i < blocks.count(); ++i) {
    merged.push_back(b.Div(b.DimOf(x, i + 1), blocks.sizes[i]));
    split.insert(split.end(), {merged.back(), blocks.sizes[i]});
  }
  for (int64_t axis = blocks.count() + 1; axis < rank; ++axis) {
    merged.push_back(b.DimOf(x, axis));
    split.push_back(merged.back());
  }
  return {b.Reshape(b.Transpose(b.Reshape(x, split), BlocksFirst(blocks.count(), rank)), merged)};
}

// TensorFlow writes a dilated convolution as SpaceToBatchND, a plain convolution and BatchToSpaceND. This builds the
// dilated one when it meets the last of these, which leaves the nodes of the first two unused.
class DilatedConvolution {
 public:
  DilatedConvolution(const OpContext& op, const Blocks& blocks) : op_(op), b_(op.builder()), blocks_(blocks) {}

  // Null if the input does not come from such a convolution.
  Value* Build() {
    Value* x = FollowsSpaceToBatch() ? FindPaddedImage() : nullptr;
    if (x == nullptr) return nullptr;
    for (int64_t axis = 0; axis < x->rank(); ++axis) axes_.push_back({.origin = axis});
    x = TakeMargins(x);
    while (x != nullptr && !steps_.empty()) {
      x = Replay(*steps_.back(), x);
      steps_.pop_back();
    }
    for (int64_t axis = 0; axis < std::ssize(axes_); ++axis) {
      if (axes_[axis].origin != axis) return nullptr;
    }
    return has_convolved_ ? x : nullptr;
  }

 private:
  static constexpr size_t kMostSteps = 10;

  struct Axis {
    int64_t origin = 0;  // In the image.
    int64_t block = 1;
    int64_t before = 0;  // Padding that is left to the Conv node.
    int64_t after = 0;
  };

  bool FollowsSpaceToBatch() const {
    const Node* node = &op_.node();
    for (size_t step = 0; step < kMostSteps && node != nullptr && node->input(0) != nullptr; ++step) {
      node = node->input(0)->producer();
      if (node != nullptr && node->op().starts_with("SpaceToBatch")) return true;
    }
    return false;
  }

  // Collects the steps back to the nodes of SpaceToBatch.
  Value* FindPaddedImage() {
    const Node* node = op_.Input(0)->producer();
    for (; node != nullptr && !node->Is("Reshape"); node = node->input(0)->producer()) {
      if (steps_.size() == kMostSteps || node->input(0) == nullptr) return nullptr;
      steps_.push_back(node);
    }
    const Node* transpose = node ? node->input(0)->ProducerIf("Transpose") : nullptr;
    const Node* split = transpose ? transpose->input(0)->ProducerIf("Reshape") : nullptr;
    if (split == nullptr || !split->input(0)->has_rank()) return nullptr;
    Value* padded = split->input(0);
    if (!node->output()->has_rank() || node->output()->rank() != padded->rank()) return nullptr;
    if (transpose->attrs().IntList("perm") != BlocksFirst(blocks_.count(), padded->rank())) return nullptr;
    for (int64_t i = 0; i < blocks_.count(); ++i) {
      const Dim block = SymbolicSize(blocks_.sizes[i]);
      if (!block.is_static() || split->output()->dim(2 * i + 2) != block) return nullptr;
    }
    return padded;
  }

  // Cropping the result is cropping the padded image. What remains of the padding is usually constant, even where
  // both amounts depend on the image's size.
  Value* TakeMargins(Value* padded) {
    const int64_t rank = padded->rank();
    const Node* pad = padded->ProducerIf("Pad");
    const bool is_zero_pad = pad && pad->inputs().size() == 2 && pad->attrs().String("mode", "constant") == "constant";
    Values crops(2 * rank, b_.Int(0));
    for (int64_t i = 0; i < blocks_.count(); ++i) {
      axes_[i + 1].block = SymbolicSize(blocks_.sizes[i]).value();
      crops[i + 1] = blocks_.before[i];
      crops[i + 1 + rank] = blocks_.after[i];
    }
    Value* x = is_zero_pad ? pad->input(0) : padded;
    Value* margins = b_.Sub(is_zero_pad ? pad->input(1) : b_.Int(0), b_.Vector(crops));
    std::optional<Ints> amounts = margins->ConstantInts();
    if (!amounts) return b_.Pad(x, margins);
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (axes_[axis].block == 1) continue;
      if ((*amounts)[axis] > 0) axes_[axis].before = std::exchange((*amounts)[axis], 0);
      if ((*amounts)[axis + rank] > 0) axes_[axis].after = std::exchange((*amounts)[axis + rank], 0);
    }
    return b_.Pad(x, *amounts);
  }

  // Repeats a step on the whole image. Null if that would not be the same.
  Value* Replay(const Node& step, Value* x) {
    Values inputs = step.inputs();
    inputs[0] = x;
    Attrs attrs = step.attrs();
    if (step.Is("Transpose")) {
      axes_ = Permuted(axes_, attrs.IntList("perm"));
    } else if (step.Is("Conv") ? !Dilate(attrs) : !(has_convolved_ && TreatsPixelsAlike(step))) {
      return nullptr;
    }
    return b_.Op(step.op(), inputs, attrs);
  }

  bool Dilate(Attrs& attrs) {
    const Ints ones(axes_.size() - 2, 1);
    if (has_convolved_ || axes_[0].origin != 0 || axes_[1].block != 1 || attrs.Has("pads") || attrs.Has("auto_pad") ||
        attrs.IntList("strides", ones) != ones || attrs.IntList("dilations", ones) != ones) {
      return false;
    }
    const int64_t channels = axes_[1].origin;
    if (channels >= 1 && channels <= blocks_.count() &&
        (blocks_.before[channels - 1]->ConstantScalar() != 0 || blocks_.after[channels - 1]->ConstantScalar() != 0)) {
      return false;
    }
    Ints dilations;
    Ints before;
    Ints after;
    for (auto axis = axes_.begin() + 2; axis != axes_.end(); ++axis) {
      dilations.push_back(axis->block);
      before.push_back(axis->before);
      after.push_back(axis->after);
    }
    attrs.Set("dilations", dilations).Set("pads", Concatenated(before, after));
    has_convolved_ = true;
    return true;
  }

  bool TreatsPixelsAlike(const Node& step) const {
    if (IsUnaryElementwise(step.op())) return true;
    if (step.Is("BatchNormalization")) return axes_[1].origin > blocks_.count();
    return (step.Is("Add") || step.Is("Mul")) && step.input(1)->has_rank() && step.input(1)->rank() <= 1 &&
           axes_.back().origin > blocks_.count();
  }

  const OpContext& op_;
  Builder& b_;
  const Blocks& blocks_;
  std::vector<const Node*> steps_;  // Last first.
  std::vector<Axis> axes_;          // Of the latest value.
  bool has_convolved_ = false;
};

Values BatchToSpace(OpContext& op) {
  Builder& b = op.builder();
  const Blocks blocks(op);
  Value* x = op.name().ends_with("ND") ? op.Input(0) : WithRank(b, op.Input(0), 4);
  if (!x->has_rank()) return {WithTrailingAxesMerged(op, blocks)};
  const int64_t rank = x->rank();
  if (blocks.count() >= rank) Refuse("block_shape is too long for ", x->type());
  if (blocks.count() == 0) return {x};
  if (Value* dilated = DilatedConvolution(op, blocks).Build()) return {dilated};

  Values split = blocks.sizes;
  Values merged = {b.Div(b.DimOf(x, 0), blocks.volume)};
  split.push_back(merged[0]);
  Values ends;
  for (int64_t axis = 1; axis < rank; ++axis) {
    split.push_back(b.DimOf(x, axis));
    merged.push_back(axis > blocks.count() ? split.back() : b.Mul(split.back(), blocks.sizes[axis - 1]));
    if (axis <= blocks.count()) ends.push_back(b.Sub(merged.back(), blocks.after[axis - 1]));
  }
  x = b.Reshape(b.Transpose(b.Reshape(x, split), InversePermutation(BlocksFirst(blocks.count(), rank))), merged);
  return {b.Op("Slice", {x, b.Vector(blocks.before), b.Vector(ends), b.Vector(Iota(1, blocks.count() + 1))})};
}

}  // namespace

void RegisterBlocksOps(Registry& registry) {
  const char* limits = "The length of block_shape must be known.";
  registry.Add({"SpaceToDepth", "DepthToSpace"}, MoveDepth);
  registry.Add("SpaceToBatch", SpaceToBatch);
  registry.Add("SpaceToBatchND", SpaceToBatch).Limits(limits);
  registry.Add("BatchToSpace", BatchToSpace);
  registry.Add("BatchToSpaceND", BatchToSpace).Limits(limits);
}

}  // namespace tf2onnx
