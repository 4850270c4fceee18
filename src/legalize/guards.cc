#include "legalize/guards.h"

#include <algorithm>
#include <limits>
#include <set>

#include "builder/builder.h"
#include "ir/onnx_ops.h"
#include "legalize/moved_transposes.h"

namespace tf2onnx {
namespace {

// Makes the readers of `result` read `repair(result)`, which takes over its type. Meanwhile `result` has
// `actual_shape`.
void Repair(Value* result, std::optional<Shape> actual_shape, const Target& target,
            const std::function<Value*(Builder&)>& repair) {
  const std::vector<Use> uses = result->uses();
  const Type type = result->type();
  result->set_type({type.dtype, std::move(actual_shape)});
  if (uses.empty()) return;
  Builder b(*result->producer()->next(), target);
  b.set_source(result->producer()->source());
  Value* repaired = repair(b);
  if (repaired->constant() == nullptr) repaired->set_type(type);
  for (const Use& use : uses) use.user->SetInput(use.index, repaired);
}

// The sizes of the axes from `start` up to `end`, in one node.
Value* Sizes(Builder& b, Value* x, int64_t start, int64_t end) {
  return b.Op("Shape", {x}, {{"start", start}, {"end", end}});
}

// Whether a tensor of this shape is provably empty whenever `size` is zero.
bool VanishesWith(const Shape& shape, const Dim& size) {
  return std::ranges::any_of(shape, [&](const Dim& dim) {
    const DimAtom* atom = AsAtom(dim);
    const bool is_broadcast = atom != nullptr && atom->kind == DimAtom::Kind::kBroadcast;
    return (size - dim).IsAtLeast(0) || (!size.is_static() && Dim::ExactDiv(dim, size)) ||
           (is_broadcast && std::ranges::count(atom->operands, size) > 0);
  });
}

class EmptyTensorGuard {
 public:
  EmptyTensorGuard(Graph& graph, const Target& target) : graph_(graph), target_(target) {}

  void Run() {
    for (const Node* node : graph_.Nodes()) {
      if (!node->Is("Conv")) continue;
      for (const Value* image : {node->input(0), node->output()}) {
        if (image->has_rank() && image->rank() > 2)
          image_sizes_.insert(image->shape().begin() + 2, image->shape().end());
      }
    }
    for (Node* node : graph_.NodesWithRegions()) {
      if (node->Is("LSTM") || node->Is("GRU")) {
        LendRow(*node);
        if (node->Is("GRU")) StateLengths(*node);
      } else if (node->Is("DFT") || node->Is("InstanceNormalization")) {
        LendElements(*node);
      } else if (node->Is("MatMul")) {
        ZeroEmptySums(*node);
        if (!node->input(0)->has_rank() || !node->input(1)->has_rank()) continue;
        KeepBatchTransposesOut(*node);
        BroadcastToEmptyBatch(*node);
      } else if (node->Is("MaxPool") || node->Is("AveragePool")) {
        DropPartialWindow(*node);
      } else if (node->Is("ReduceMean") && IsFloat(node->output()->dtype())) {
        MakeEmptyMeanNaN(*node);
      }
    }
  }

 private:
  bool MayBeZero(const Dim& size) const {
    if (size.IsAtLeast(1) || image_sizes_.contains(size)) return false;
    if (size.constant_term() != 0 || size.terms().size() != 1) return true;
    return std::ranges::any_of(size.terms()[0].factors, [&](const auto& factor) {
      const Dim part = DimOfAtom(factor);
      return !part.IsAtLeast(1) && !image_sizes_.contains(part);
    });
  }

  bool MayLack(const Value* x, int64_t axis) const { return !x->has_rank() || MayBeZero(x->dim(axis)); }

  // LSTM and GRU abort the process on an empty batch, so that gets one row of zeros, whose results are cut off.
  void LendRow(Node& node) const {
    constexpr size_t kLengths = 4;
    constexpr size_t kInitialHidden = 5;
    constexpr size_t kInitialCell = 6;
    if (!MayLack(node.input(0), 1)) return;
    Builder b(node, target_);
    Value* rows = Sizes(b, node.input(0), 1, 2);
    Value* pads = b.Int64(b.Equal(rows, b.Vector({-1, -1, -1, -1, 0, -1})));
    for (const size_t index : {size_t{0}, kLengths, kInitialHidden, kInitialCell}) {
      Value* x = node.input(index);
      if (x != nullptr) node.SetInput(index, b.Pad(x, index == kLengths ? b.Slice(pads, 0, 3, 5) : pads));
    }
    for (Value* result : node.outputs()) {
      const int64_t batch_axis = result->index() == 0 ? 2 : 1;
      Shape padded = result->type().shape.value_or(UnknownShape(batch_axis + 2));
      padded[batch_axis] = Dim::Unknown();
      Repair(result, padded, target_, [&](Builder& after) { return after.Slice(result, batch_axis, 0, rows); });
    }
  }

  // These divide by the size of their input. An empty axis gets one element, which is cut off the result.
  void LendElements(Node& node) const {
    Value* x = node.input(0);
    Value* result = node.output();
    if (!x->has_rank() || !result->has_rank()) return;
    Ints axes;
    Ints triggers(x->rank(), -1);
    Shape padded = result->shape();
    const bool is_dft = node.Is("DFT");
    // Half a spectrum is never longer than its signal, so the cut leaves a one-sided DFT whole.
    for (const int64_t axis : is_dft ? Iota(0, x->rank() - 1) : Iota(2, x->rank())) {
      if (!MayBeZero(x->dim(axis))) continue;
      axes.push_back(axis);
      triggers[axis] = 0;
      padded[axis] = Dim::Unknown();
    }
    if (axes.empty()) return;
    Builder b(node, target_);
    Value* sizes = b.ShapeOf(x);
    node.SetInput(0, b.Pad(x, {b.Vector(Ints(x->rank(), 0)), b.Int64(b.Equal(sizes, b.Vector(triggers)))}));
    Repair(result, padded, target_, [&](Builder& after) {
      Value* ends = after.Gather(sizes, after.Vector(axes));
      return after.Op("Slice", {result, after.Vector(Ints(axes.size(), 0)), ends, after.Vector(axes)});
    });
  }

  // GRU aborts on a sequence of no steps, unless it is told the lengths.
  void StateLengths(Node& node) const {
    constexpr size_t kLengths = 4;
    Value* x = node.input(0);
    if (node.input(kLengths) != nullptr || !MayLack(x, 0)) return;
    Builder b(node, target_);
    Values inputs = node.inputs();
    inputs.resize(std::max(inputs.size(), kLengths + 1));
    inputs[kLengths] = b.Expand(b.Cast(Sizes(b, x, 0, 1), DType::kInt32), Sizes(b, x, 1, 2));
    node.SetInputs(inputs);
  }

  // Where its sums have no terms, MatMul zeroes the first matrix of its result and leaves the others uninitialized.
  void ZeroEmptySums(Node& node) const {
    Value* left = node.input(0);
    const Value* right = node.input(1);
    Value* product = node.output();
    Shape lengths;  // Each describes the number of terms.
    if (left->has_rank()) lengths.push_back(left->dim(-1));
    if (right->has_rank()) lengths.push_back(right->dim(right->rank() == 1 ? 0 : -2));
    if (lengths.size() == 2 && MayBeZero(lengths[0]) && MayBeZero(lengths[1])) BroadcastLeftBatch(node);
    const auto is_harmless = [&](const Dim& length) {
      return !MayBeZero(length) || (product->has_rank() && VanishesWith(product->shape(), length));
    };
    const bool is_one_matrix = lengths.size() == 2 && left->rank() <= right->rank() && right->rank() <= 2;
    if (is_one_matrix || std::ranges::any_of(lengths, is_harmless)) return;
    Repair(product, product->type().shape, target_,
           [&](Builder& b) { return b.Where(b.Equal(b.SizeOf(left), 0), 0, product); });
  }

  // Without terms, MatMul also takes its right operand for a single matrix, and forgets its batch.
  void BroadcastLeftBatch(Node& node) const {
    Value* left = node.input(0);
    Value* right = node.input(1);
    const auto is_stretched = [&](int64_t axis) { return left->dim(axis) == 1 && right->dim(axis) != 1; };
    if (left->rank() < right->rank() || std::ranges::none_of(Iota(-right->rank(), -2), is_stretched)) return;
    Builder b(node, target_);
    node.SetInput(0, b.Expand(left, {Sizes(b, right, 0, -2), 1, 1}));
  }

  // The runtime fuses a Transpose that makes the first axis one of the matrix's, and then divides by its size.
  void KeepBatchTransposesOut(Node& node) const {
    const int64_t rank = node.input(0)->rank();
    if (rank < 3 || node.input(1)->rank() != rank) return;
    for (const size_t index : {0, 1}) {
      Value* x = node.input(index);
      const auto may_divide_by_zero = [&](const Ints& perm) {
        return std::equal(perm.begin(), perm.end() - 2, Iota(1, rank).begin()) &&
               MayBeZero(x->dim(perm.back() == 0 ? -1 : -2));
      };
      Builder b(node, target_);
      if (MayArriveTransposed(x, may_divide_by_zero)) node.SetInput(index, StopTransposes(x, b));
    }
  }

  // MatMul cannot broadcast a batch of one to a batch of none, so such an operand is cut to the size of the other.
  void BroadcastToEmptyBatch(Node& node) const {
    const int64_t rank = std::max(node.input(0)->rank(), node.input(1)->rank());
    const auto is_unit = [](const Value* x, int64_t axis) { return x->rank() < -axis || x->dim(axis) == 1; };
    std::vector<std::pair<size_t, int64_t>> stretched;  // An operand, and an axis counted from the end.
    for (const int64_t axis : Iota(-rank, -2)) {
      for (const size_t index : {0, 1}) {
        const Value* other = node.input(1 - index);
        if (is_unit(node.input(index), axis) && !is_unit(other, axis) && MayBeZero(other->dim(axis))) {
          stretched.emplace_back(index, axis);
        }
      }
    }
    if (stretched.empty() || node.input(0)->rank() == 1 || node.input(1)->rank() == 1) return;

    Builder b(node, target_);
    Value* left = node.input(0);
    if (left->rank() == rank &&
        std::ranges::all_of(Iota(-rank, -2), [&](int64_t axis) { return is_unit(node.input(1), axis); })) {
      // The kernel takes the left operand as one tall matrix, unless a Transpose was fused into it.
      const bool has_equal_ranks = node.input(1)->rank() == rank;
      const auto is_fused = [&](const Ints& perm) {
        return std::equal(perm.begin(), perm.end() - 2, Iota(1, rank).begin())
                   ? has_equal_ranks
                   : std::equal(perm.begin(), perm.end() - 2, Iota(0, rank).begin()) && perm.back() == rank - 2;
      };
      if (MayArriveTransposed(left, is_fused)) node.SetInput(0, StopTransposes(left, b));
      if (!has_equal_ranks || !MayArriveTransposed(node.input(1), is_fused)) return;
    }
    for (const auto& [index, axis] : stretched) {
      Value* x = b.Unsqueeze(node.input(index), Iota(0, rank - node.input(index)->rank()));
      node.SetInput(index, b.Slice(x, axis, 0, Sizes(b, node.input(1 - index), axis, axis + 1)));
    }
  }

  // A pool rounds its size toward zero, and so finds one window in an image that is up to a stride too small for it.
  void DropPartialWindow(Node& node) const {
    Value* x = node.input(0);
    const Attrs& attrs = node.attrs();
    if (!x->has_rank() || attrs.String("auto_pad", "NOTSET").starts_with("SAME") || attrs.Bool("ceil_mode", false))
      return;
    const Ints& kernel = attrs.IntList("kernel_shape");
    const size_t count = kernel.size();
    const Ints strides = attrs.IntList("strides", Ints(count, 1));
    const Ints dilations = attrs.IntList("dilations", Ints(count, 1));
    const Ints pads = attrs.IntList("pads", Ints(2 * count, 0));
    Ints offsets;
    bool may_be_too_small = false;
    for (size_t i = 0; i < count; ++i) {
      const int64_t smallest = (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + count];
      offsets.push_back(strides[i] - smallest);
      // An empty result would only stop the convolution that reads it, which is not worth a copy on every run.
      const bool is_convolved = image_sizes_.contains(node.output()->shape().at(i + 2));
      may_be_too_small |=
          strides[i] > 1 && smallest > 1 && !is_convolved && MayBeZero(x->shape()[i + 2] - (smallest - 1));
    }
    if (!may_be_too_small) return;
    for (Value* result : node.outputs()) {
      Shape pooled = UnknownShape(x->rank());
      std::copy_n(x->shape().begin(), 2, pooled.begin());
      Repair(result, pooled, target_, [&](Builder& b) {
        Value* sizes = b.Div(b.Add(Sizes(b, x, 2, x->rank()), b.Vector(offsets)), b.Vector(strides));
        return b.Op("Slice", {result, b.Vector(Ints(count, 0)), sizes, b.Vector(Iota(2, x->rank()))});
      });
    }
  }

  // The runtime's mean of nothing is 0.
  void MakeEmptyMeanNaN(Node& node) const {
    Value* x = node.input(0);
    Value* mean = node.output();
    const std::optional<Ints> axes = node.input(1) ? node.input(1)->ConstantInts() : std::nullopt;
    if (x->has_rank()) {
      const auto is_harmless = [&](int64_t axis) {
        const auto hides_mean = [&](const Use& use) {
          return IsBroadcasting(use.user->op()) && use.user->output()->has_rank() &&
                 VanishesWith(use.user->output()->shape(), x->dim(axis));
        };
        return !MayBeZero(x->dim(axis)) || std::ranges::all_of(mean->uses(), hides_mean);
      };
      if (std::ranges::all_of(axes && !axes->empty() ? *axes : Iota(0, x->rank()), is_harmless)) return;
    }
    Repair(mean, mean->type().shape, target_, [&](Builder& b) {
      return b.Where(b.Equal(b.SizeOf(x), 0), std::numeric_limits<double>::quiet_NaN(), mean);
    });
  }

  Graph& graph_;
  const Target& target_;
  // Sizes that are not zero in any run that ends, since a convolution stops with an error on an image without pixels.
  std::set<Dim, Dim::Order> image_sizes_;
};

// Whether `x` holds no NaN, or along `axis` only NaN where it holds one.
bool HasNoStrayNaN(const Value* x, int64_t axis) {
  const Node* source = x->producer();
  if (source == nullptr) return false;
  if (source->Is("Cast")) return !IsFloat(source->input(0)->dtype()) && source->input(0)->dtype() != DType::kString;
  return source->Is("Softmax") && x->has_rank() &&
         NormalizeAxis(source->attrs().Int("axis", -1), x->rank()) == NormalizeAxis(axis, x->rank());
}

}  // namespace

void GuardEmptyTensors(Graph& graph, const Target& target) { EmptyTensorGuard(graph, target).Run(); }

// TensorFlow's search starts from the type's finite limit, which NaN never beats. The runtime's starts from the first
// element, so nothing beats a NaN there.
void GuardNotANumber(Graph& graph, const Target& target) {
  for (Node* node : graph.NodesWithRegions()) {
    if (!node->Is("ArgMax") && !node->Is("ArgMin")) continue;
    Value* x = node->input(0);
    if (!IsFloat(x->dtype()) || HasNoStrayNaN(x, node->attrs().Int("axis", 0))) continue;
    Builder b(*node, target);
    const double limit = node->Is("ArgMax") ? LowestOf(x->dtype()) : HighestOf(x->dtype());
    node->SetInput(0, b.Where(node->Is("ArgMax") ? b.Greater(x, limit) : b.Less(x, limit), x, limit));
  }
}

}  // namespace tf2onnx
