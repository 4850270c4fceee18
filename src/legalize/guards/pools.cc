// A pool rounds its size toward zero, and so finds one window in an image that is up to a stride too small for it.

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "legalize/guards/context.h"

namespace tf2onnx {
namespace {

// The size of each spatial axis that one window takes.
Ints WindowSizes(const Attrs& pool) {
  Ints sizes = pool.IntList("kernel_shape");
  const size_t count = sizes.size();
  const Ints dilations = pool.IntList("dilations", Ints(count, 1));
  const Ints pads = pool.IntList("pads", Ints(2 * count, 0));
  for (size_t i = 0; i < count; ++i) sizes[i] = (sizes[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + count];
  return sizes;
}

void DropPartialWindow(Node& pool, const GuardContext& context) {
  Value* x = pool.input(0);
  Ints offsets = WindowSizes(pool.attrs());
  const Ints& strides = pool.attrs().IntList("strides");
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = strides[i] - offsets[i];
  for (Value* result : pool.outputs()) {
    Shape pooled = UnknownShape(x->rank());
    std::copy_n(x->shape().begin(), 2, pooled.begin());
    context.Repair(result, pooled, [&](Builder& b) {
      Value* sizes = b.Div(b.Add(Sizes(b, x, 2, x->rank()), b.Vector(offsets)), b.Vector(strides));
      return b.Op("Slice", {result, b.Vector(Ints(offsets.size(), 0)), sizes, b.Vector(Iota(2, x->rank()))});
    });
  }
}

// A size is positive just when `symbol` is at least `least`.
struct Threshold {
  Dim symbol;
  int64_t least;
};

std::optional<Threshold> ThresholdOf(Dim size) {
  for (Dim least = 1; least.is_static();) {
    if (size.terms().size() != 1 || size.terms()[0].factors.size() != 1 || size.terms()[0].coefficient < 1) break;
    const DimTerm term = size.terms()[0];
    const DimAtom& atom = *term.factors[0];
    least = Dim::CeilDiv(least - size.constant_term(), term.coefficient);
    if (atom.kind == DimAtom::Kind::kSize && least.is_static())
      return Threshold{DimOfAtom(term.factors[0]), least.value()};
    if (atom.kind != DimAtom::Kind::kFloorDiv || !atom.operands[1].IsAtLeast(1)) break;
    least = least * atom.operands[1];
    size = atom.operands[0];
  }
  return std::nullopt;
}

// A Slice after each pool of a CNN would cost every run a copy, only to make the next convolution stop on an empty
// image. One check of the model's inputs stops the same runs, and copies nothing.
class SmallestInputs {
 public:
  SmallestInputs(Graph& model, const Target& target) : model_(model), target_(target) {
    for (const Value* input : model.inputs()) {
      for (const Dim& dim : input->type().shape.value_or(Shape{})) least_[dim] = 0;
    }
    for (const Node* node : model.Nodes()) {
      if (node->Is("Concat") && node->output()->has_rank()) AddMatchedSizes(*node);
    }
  }

  // Returns whether only the runs in which `pooled` is positive end, or at least end in TensorFlow.
  bool Demand(const Dim& size, const Dim& pooled) {
    const std::optional<Threshold> threshold = ThresholdOf(pooled);
    if (!threshold || !least_.contains(threshold->symbol)) return false;
    // A U-Net joins each image with one that it has enlarged from the pooled one, and that vanishes with it.
    const auto vanishes_too = [&](const auto& match) {
      const std::optional<Threshold> other = ThresholdOf(match.second);
      return other && other->symbol == threshold->symbol && other->least >= threshold->least;
    };
    const auto [first, last] = matched_.equal_range(size);
    int64_t& least = least_[threshold->symbol];
    if (std::none_of(first, last, vanishes_too)) least = std::max(least, threshold->least);
    return true;
  }

  // Reshape fails on a size of -2, and the runtime's message names the node.
  void Check() {
    for (Value* input : model_.inputs()) {
      Ints least;
      for (const Dim& dim : input->type().shape.value_or(Shape{})) least.push_back(std::exchange(least_[dim], 0));
      if (least == Ints(least.size(), 0)) continue;
      const std::vector<Use> uses = input->uses();
      Builder b(*model_.first(), target_);
      b.set_source(
          std::make_shared<Source>(absl::StrCat("needs_shape_at_least_", absl::StrJoin(least, "x")), "Placeholder"));
      Value* shape = b.Opaque("Shape", {input}, {}, {{DType::kInt64, Shape{input->rank()}}})->output();
      Value* checked =
          b.Opaque("Reshape", {input, b.Where(b.Less(shape, b.Vector(least)), -2, 0)}, {}, {input->type()})->output();
      for (const Use& use : uses) use.user->SetInput(use.index, checked);
    }
  }

 private:
  void AddMatchedSizes(const Node& concat) {
    const Value* first = concat.input(0);
    const Value* last = concat.inputs().back();
    if (!first->has_rank() || !last->has_rank()) return;
    for (int64_t axis = 0; axis < first->rank(); ++axis) {
      if (axis == NormalizeAxis(concat.attrs().Int("axis"), first->rank()) || first->dim(axis) == last->dim(axis))
        continue;
      matched_.emplace(first->dim(axis), last->dim(axis));
      matched_.emplace(last->dim(axis), first->dim(axis));
    }
  }

  Graph& model_;
  const Target& target_;
  std::map<Dim, int64_t, Dim::Order> least_;     // For each dimension of an input.
  std::multimap<Dim, Dim, Dim::Order> matched_;  // Sizes that a Concat requires to be equal.
};

}  // namespace

void GuardPools(const std::vector<Node*>& pools, Graph& model, const GuardContext& context) {
  SmallestInputs inputs(model, context.target());
  for (Node* pool : pools) {
    const Value* x = pool->input(0);
    const Attrs& attrs = pool->attrs();
    if (!x->has_rank() || attrs.String("auto_pad", "NOTSET").starts_with("SAME") || attrs.Bool("ceil_mode", false)) {
      continue;
    }
    const Ints window = WindowSizes(attrs);
    const Ints strides = attrs.IntList("strides", Ints(window.size(), 1));
    bool may_be_too_small = false;
    for (size_t i = 0; i < window.size(); ++i) {
      const Dim& size = x->shape()[i + 2];
      const Dim& pooled = pool->output()->shape().at(i + 2);
      may_be_too_small |= strides[i] > 1 && window[i] > 1 && context.MayBeZero(size - (window[i] - 1)) &&
                          !(context.IsConvolved(pooled) && inputs.Demand(size, pooled));
    }
    if (may_be_too_small) DropPartialWindow(*pool, context);
  }
  inputs.Check();
}

}  // namespace tf2onnx
