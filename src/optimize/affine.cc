// Scaling and shifting by constants: bias, batch norm in any spelling, layer scale and input rescaling.

#include <algorithm>
#include <cmath>
#include <utility>

#include "optimize/match.h"
#include "optimize/rules.h"

namespace tf2onnx {
namespace {

using Doubles = std::vector<double>;

constexpr int64_t kNoAxis = -1;
// Weights up to this size may be copied, so that each of their users gets its own scale.
constexpr int64_t kMostCopiedElements = 4096;

bool AllEqual(const Doubles& values, double number) {
  return std::ranges::all_of(values, [=](double value) { return value == number; });
}

double LargestMagnitude(const Doubles& values) {
  double largest = 0;
  for (const double value : values) largest = std::isnan(value) ? INFINITY : std::max(largest, std::abs(value));
  return largest;
}

// x * scale + shift. Both vectors have an element for each position along `axis`, or one if it is kNoAxis.
struct Affine {
  Value* x;
  int64_t axis;
  Doubles scale;
  Doubles shift;

  bool scales() const { return !AllEqual(scale, 1); }
  bool shifts() const { return !AllEqual(shift, 0); }
};

// A constant that broadcasts along `axis` of a tensor of this rank.
Value* Along(Builder& b, DType dtype, const Doubles& values, int64_t axis, int64_t rank) {
  Ints dims(axis == kNoAxis ? 0 : rank - axis, 1);
  if (!dims.empty()) dims[0] = std::ssize(values);
  return b.Constant(Tensor::FromDoubles(dtype, dims, values));
}

Value* Along(Builder& b, const Value& like, const Doubles& values, int64_t axis) {
  return Along(b, like.dtype(), values, axis, like.rank());
}

std::optional<Affine> BatchNormAsAffine(const Node& node) {
  if (node.outputs().size() != 1 || node.attrs().Bool("training_mode", false)) return std::nullopt;
  std::vector<Doubles> parameters;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* tensor = node.input(i)->constant();
    if (tensor == nullptr || node.input(0)->rank() < 2 || node.input(0)->dim(1) != tensor->size()) return std::nullopt;
    parameters.push_back(tensor->ToDoubles());
  }
  const double epsilon = static_cast<float>(node.attrs().Float("epsilon", 1e-5));
  Affine affine{node.input(0), 1, parameters[0], parameters[1]};
  for (size_t i = 0; i < affine.scale.size(); ++i) {
    affine.scale[i] /= std::sqrt(parameters[3][i] + epsilon);
    affine.shift[i] -= parameters[2][i] * affine.scale[i];
  }
  return affine;
}

std::optional<Affine> ArithmeticAsAffine(const Node& node) {
  const std::optional<ConstantOperand> operands = SplitConstant(node);
  if (!operands || !operands->variable->has_rank() || (node.Is("Div") && operands->is_first)) return std::nullopt;
  const Tensor& constant = *operands->constant->constant();
  Affine affine{operands->variable, kNoAxis, {}, {}};
  if (constant.rank() > affine.x->rank() || constant.size() == 0) return std::nullopt;
  if (constant.size() > 1) {
    const auto long_dim = std::ranges::find(constant.dims(), constant.size());
    if (long_dim == constant.dims().end()) return std::nullopt;
    affine.axis = affine.x->rank() - (constant.dims().end() - long_dim);
    if (affine.x->dim(affine.axis) != constant.size()) return std::nullopt;
  }
  for (const double value : constant.ToDoubles()) {
    if (node.Is("Mul") || node.Is("Div")) {
      affine.scale.push_back(node.Is("Mul") ? value : 1 / value);
      affine.shift.push_back(0);
    } else {
      affine.scale.push_back(node.Is("Sub") && operands->is_first ? -1 : 1);
      affine.shift.push_back(node.Is("Sub") && !operands->is_first ? -value : value);
    }
  }
  return affine;
}

std::optional<Affine> AsAffine(const Node* node) {
  if (node == nullptr || node->outputs().empty() || !IsFloat(node->output()->dtype())) return std::nullopt;
  std::optional<Affine> affine;
  if (node->Is("BatchNormalization") && node->input(0)->has_rank()) affine = BatchNormAsAffine(*node);
  if (node->Is("Add") || node->Is("Sub") || node->Is("Mul") || node->Is("Div")) affine = ArithmeticAsAffine(*node);
  // Masks and overflow guards are not weights.
  constexpr double kLargest = 1e6;
  if (affine && std::max(LargestMagnitude(affine->scale), LargestMagnitude(affine->shift)) > kLargest)
    return std::nullopt;
  return affine;
}

// The axis of a Transpose's or reshape's input that becomes `axis` of its output.
std::optional<int64_t> SourceAxis(const Node& node, int64_t axis) {
  if (!node.input(0)->has_rank()) return std::nullopt;
  if (axis == kNoAxis) return kNoAxis;
  if (const Ints perm = PermOf(&node); !perm.empty()) return perm[axis];
  if (node.Is("Transpose")) return std::nullopt;
  const Shape& before = node.input(0)->shape();
  const Shape& after = node.output()->shape();
  const Dim stride = ElementCount({after.begin() + axis + 1, after.end()});
  for (int64_t i = 0; i < std::ssize(before); ++i) {
    if (before[i] == after[axis] && ElementCount({before.begin() + i + 1, before.end()}) == stride) return i;
  }
  return std::nullopt;
}

bool CanRescale(const Value* weights) {
  const Tensor* tensor = weights->constant();
  // Scaled weights could leave the narrow range of the 16-bit types.
  return tensor != nullptr && WidthOf(tensor->dtype()) >= 4 &&
         (weights->HasOneUse() || tensor->size() <= kMostCopiedElements);
}

// A node whose result is linear in its input 1, and whose input 2 is a bias, unless it is a MatMul.
struct Layer {
  Node* node;
  int64_t channel_axis;  // Of the result.
  int64_t weight_axis;   // The same channels in the weights.
};

std::optional<Layer> AsLayer(Node* node) {
  const Value* weights = node->input(1);
  if (weights == nullptr || !weights->has_rank() || node->outputs().size() != 1) return std::nullopt;
  const int64_t last = node->output()->rank() - 1;
  const Attrs& attrs = node->attrs();
  if (node->Is("Conv") || node->Is("InstanceNormalization")) return Layer{node, 1, 0};
  if (node->Is("ConvTranspose") && attrs.Int("group", 1) == 1) return Layer{node, 1, 1};
  if (node->Is("MatMul") && weights->rank() == 2) return Layer{node, last, 1};
  if (node->Is("Gemm") && attrs.Float("beta", 1) == 1) return Layer{node, 1, attrs.Bool("transB", false) ? 0 : 1};
  if (node->Is("LayerNormalization") && weights->rank() > 0) return Layer{node, last, weights->rank() - 1};
  return std::nullopt;
}

// The layer that an affine node's input comes from, through moves and additions of constants.
struct Route {
  struct Addition {
    Node* node;
    int64_t axis;
  };
  std::vector<Addition> additions;  // Nearest first.
  Layer layer{};
};

std::optional<Route> RouteToLayer(const Affine& affine) {
  constexpr int kLongestRoute = 8;
  Route route;
  const Value* x = affine.x;
  int64_t axis = affine.axis;
  for (int step = 0; step < kLongestRoute && x->producer() != nullptr && HasOneReader(*x); ++step) {
    Node* node = x->producer();
    if (const std::optional<Layer> layer = AsLayer(node)) {
      route.layer = *layer;
      return axis == kNoAxis || axis == layer->channel_axis ? std::optional(route) : std::nullopt;
    }
    // Attention scales its scores, which is scaling its queries.
    if (node->Is("MatMul") && axis == kNoAxis && !affine.shifts() && node->input(0)->has_rank()) {
      x = node->input(0);
      continue;
    }
    if (node->Is("Transpose") || ReshapeProducer(x) != nullptr) {
      const std::optional<int64_t> source_axis = SourceAxis(*node, axis);
      if (!source_axis) break;
      axis = *source_axis;
      x = node->input(0);
      continue;
    }
    const std::optional<ConstantOperand> operands = node->Is("Add") ? SplitConstant(*node) : std::nullopt;
    if (!operands || !HaveSameShape(*operands->variable, *x)) break;
    // Only a bias along the trailing axes, which cannot grow by taking on the scale.
    const int64_t bias_axis = axis - (x->rank() - operands->constant->rank());
    if (axis != kNoAxis && (bias_axis < 0 || operands->constant->dim(bias_axis) != x->dim(axis))) break;
    route.additions.push_back({node, axis});
    x = operands->variable;
  }
  return std::nullopt;
}

// The layer is changed in place, because nodes that read its shape may come before `root`.
Values FoldIntoLayerBefore(Node& root, Builder& b) {
  const std::optional<Affine> affine = AsAffine(&root);
  const std::optional<Route> route = affine ? RouteToLayer(*affine) : std::nullopt;
  if (!affine || !route) return {};
  Node& layer = *route->layer.node;
  Value* weights = layer.input(1);
  Value* bias = layer.input(2);
  const Dim& channels = layer.output()->dim(route->layer.channel_axis);
  const bool takes_bias = !layer.Is("MatMul");
  if ((bias != nullptr && bias->constant() == nullptr) || !channels.is_static()) return {};
  if (affine->scales() ? !CanRescale(weights) : !takes_bias && route->additions.empty()) return {};
  if (weights->dim(route->layer.weight_axis) != channels) return {};

  const DType dtype = weights->dtype();
  const auto along = [&](int64_t axis) { return affine->axis == kNoAxis ? kNoAxis : axis; };
  Value* shift = affine->shifts() ? Along(b, dtype, affine->shift, along(0), 1) : nullptr;
  std::vector<std::pair<Use, Value*>> changes;
  for (const auto& [node, axis] : route->additions) {
    const int index = node->input(0)->constant() != nullptr ? 0 : 1;
    Value* addend = b.Mul(node->input(index), Along(b, *node->output(), affine->scale, axis));
    if (std::exchange(shift, nullptr) != nullptr)
      addend = b.Add(addend, Along(b, *node->output(), affine->shift, axis));
    changes.push_back({{node, index}, addend});
  }
  if (affine->scales()) {
    changes.push_back(
        {{&layer, 1}, b.Mul(weights, Along(b, *weights, affine->scale, along(route->layer.weight_axis)))});
    if (bias != nullptr) bias = b.Mul(bias, Along(b, dtype, affine->scale, along(0), 1));
  }
  if (takes_bias && shift != nullptr) {
    if (bias == nullptr)
      bias = b.Fill(layer.Is("LayerNormalization") ? b.ShapeOf(weights) : b.Vector({channels.value()}), dtype, 0);
    bias = b.Add(bias, std::exchange(shift, nullptr));
  }
  if (bias != nullptr) changes.push_back({{&layer, 2}, bias});
  if (std::ranges::any_of(changes, [](const auto& change) { return change.second->constant() == nullptr; })) return {};

  for (const auto& [use, constant] : changes) {
    Values inputs = use.user->inputs();
    inputs.resize(std::max<size_t>(inputs.size(), use.index + 1));
    inputs[use.index] = constant;
    use.user->SetInputs(std::move(inputs));
  }
  return {shift == nullptr ? affine->x : b.Add(affine->x, Along(b, *affine->x, affine->shift, affine->axis))};
}

// A scale commutes with zero padding. A shift does not, and could cancel badly once summed, so it stays.
Values FoldIntoLayerAfter(Node& layer, Builder& b) {
  Value* weights = layer.input(1);
  const Node* transpose = SoleProducer(layer.input(0), "Transpose");
  const Value* scaled = (transpose != nullptr ? transpose : &layer)->input(0);
  const std::optional<Affine> affine = scaled->HasOneUse() ? AsAffine(scaled->producer()) : std::nullopt;
  if (!affine || affine->shifts() || !CanRescale(weights)) return {};

  int64_t weight_axis = kNoAxis;
  if (affine->axis != kNoAxis) {
    const bool is_conv = layer.Is("Conv");
    if (is_conv ? layer.attrs().Int("group", 1) != 1 : weights->rank() != 2) return {};
    const int64_t channel_axis = is_conv ? 1 : scaled->rank() - 1;
    if ((transpose != nullptr ? SourceAxis(*transpose, channel_axis) : channel_axis) != affine->axis) return {};
    weight_axis = is_conv ? 1 : 0;
  }
  Values inputs = layer.inputs();
  inputs[0] = transpose != nullptr ? b.Op("Transpose", {affine->x}, transpose->attrs()) : affine->x;
  inputs[1] = b.Mul(weights, Along(b, *weights, affine->scale, weight_axis));
  return {b.Op(layer.op(), inputs, layer.attrs())};
}

// Applies `inner`, and then `outer`.
std::optional<Affine> Compose(const Affine& inner, const Affine& outer) {
  if (inner.axis != outer.axis && inner.axis != kNoAxis && outer.axis != kNoAxis) return std::nullopt;
  Affine both{inner.x, std::max(inner.axis, outer.axis), {}, {}};
  for (size_t i = 0; i < std::max(inner.scale.size(), outer.scale.size()); ++i) {
    const size_t first = i % inner.scale.size();
    const size_t second = i % outer.scale.size();
    // Subtracting a large mean before scaling is what keeps such a result accurate.
    constexpr double kLargestMovedShift = 16;
    const double moved_shift = inner.shift[first] * outer.scale[second];
    if (std::abs(moved_shift) > kLargestMovedShift) return std::nullopt;
    both.scale.push_back(inner.scale[first] * outer.scale[second]);
    both.shift.push_back(moved_shift + outer.shift[second]);
  }
  return both;
}

// Chains of scalars are left alone: they are formulas, whose order of rounding can matter, rather than weights.
Values MergeAffines(Node& root, Builder& b) {
  constexpr int kLongestChain = 4;
  std::optional<Affine> merged = AsAffine(&root);
  const DType dtype = root.output()->dtype();
  for (int count = 2; merged && count <= kLongestChain && merged->x->HasOneUse() && WidthOf(dtype) >= 4; ++count) {
    const std::optional<Affine> inner = AsAffine(merged->x->producer());
    merged = inner ? Compose(*inner, *merged) : std::nullopt;
    if (!merged || merged->axis == kNoAxis) continue;

    Value* x = merged->x;
    const bool does_both = merged->scales() && merged->shifts();
    if (does_both && merged->axis == 1 && x->rank() >= 3 && b.target().Runs("BatchNormalization", dtype)) {
      const auto vector = [&](const Doubles& values) { return Along(b, dtype, values, 0, 1); };
      const size_t channels = merged->scale.size();
      return {b.Op(
          "BatchNormalization",
          {x, vector(merged->scale), vector(merged->shift), vector(Doubles(channels, 0)), vector(Doubles(channels, 1))},
          {{"epsilon", 1e-12}})};  // Too small to change 1, and some runtimes reject 0.
    }
    if (does_both && count == 2) continue;
    if (merged->scales()) x = b.Mul(x, Along(b, *x, merged->scale, merged->axis));
    return {merged->shifts() ? b.Add(x, Along(b, *x, merged->shift, merged->axis)) : x};
  }
  return {};
}

}  // namespace

void AddWeightFoldingPatterns(PatternSet& patterns) {
  patterns.Add({"Add", "Sub", "Mul", "Div", "BatchNormalization"}, FoldIntoLayerBefore);
  patterns.Add({"Conv", "MatMul"}, FoldIntoLayerAfter);
}

void AddAffineMergingPatterns(PatternSet& patterns) {
  patterns.Add({"Add", "Sub", "Mul", "Div", "BatchNormalization"}, MergeAffines);
}

}  // namespace tf2onnx
