// Reductions and scans.

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lower/registry.h"
#include "lower/shared/axis_view.h"
#include "lower/shared/matrices.h"
#include "lower/shared/numerics.h"
#include "rewrite/sensitivity.h"

namespace tf2onnx {
namespace {

// An axis that may be known only at run time, made non-negative.
Value* NonNegativeAxes(Builder& b, Value* x, Value* axes) { return b.FloorMod(b.Int64(axes), b.Max(b.RankOf(x), 1)); }

// Whether the axes are Range(0, Rank(x)), as TensorFlow writes "all of them" when it does not know the rank.
bool ReducesAllAxes(const OpContext& op) {
  const Value* axes = op.node().input(1);
  const Node* range = axes ? axes->ProducerIf("Range") : nullptr;
  const Node* rank = range && range->input(1) ? range->input(1)->ProducerIf("Rank") : nullptr;
  const Value* lowered = op.Input(1);
  while (const Node* cast = lowered->ProducerIf("Cast")) lowered = cast->input(0);
  const Node* steps = lowered->ProducerIf("Range");
  return rank && rank->input(0) == op.node().input(0) && steps && steps->input(0)->ConstantScalar() == 0.0 &&
         steps->input(2)->ConstantScalar() == 1.0;
}

// The axes of one TensorFlow reduction. They are made non-negative, the form that every runtime gets right on an
// empty tensor.
class Reduction {
 public:
  explicit Reduction(const OpContext& op) : b_(op.builder()), x_(op.Input(0)), keep_dims_(op.Bool("keep_dims")) {
    axes_ = op.Input(1)->ConstantInts();
    if (axes_ && !axes_->empty() && !x_->has_rank()) {
      const auto [lowest, highest] = std::minmax_element(axes_->begin(), axes_->end());
      if (*highest < 0 && *lowest >= -Value::kMostElements) {
        trailing_rank_ = -*lowest;
      } else if (*lowest < 0) {
        axes_.reset();
      }
    } else if (axes_ && !axes_->empty()) {
      axes_ = NormalizeAxes(*axes_, x_->rank());
      std::sort(axes_->begin(), axes_->end());
      axes_->erase(std::unique(axes_->begin(), axes_->end()), axes_->end());
    }
    if (!axes_ && !ReducesAllAxes(op)) run_time_axes_ = NonNegativeAxes(b_, x_, b_.Reshape(op.Input(1), {-1}));
  }

  // `x` has the input's shape.
  Value* Apply(std::string_view op, Value* x) const {
    if (trailing_rank_ > 0) {
      return RestoreBatch(b_, b_.Reduce(op, FlattenBatch(b_, x, trailing_rank_), *axes_, keep_dims_), x,
                          trailing_rank_);
    }
    if (axes_) return b_.Reduce(op, x, *axes_, keep_dims_);
    const Attrs attrs = {{"keepdims", keep_dims_ ? 1 : 0}};
    if (run_time_axes_) return b_.Op(op, {x, run_time_axes_}, attrs.With({{"noop_with_empty_axes", 1}}));
    Value* result = b_.Op(op, {x}, attrs);
    return keep_dims_ ? result : b_.Assume(result, {});
  }

  // How many elements go into each result, as an int64 scalar.
  Value* Count() const {
    if (!axes_ && !run_time_axes_) return b_.SizeOf(x_);
    if (!axes_) return b_.Reduce("ReduceProd", b_.Gather(b_.ShapeOf(x_), run_time_axes_), {0});
    Value* count = b_.Int(1);
    for (const int64_t axis : *axes_) count = b_.Mul(count, b_.DimOf(x_, axis));
    return count;
  }

 private:
  Builder& b_;
  Value* x_;
  bool keep_dims_;
  std::optional<Ints> axes_;
  Value* run_time_axes_ = nullptr;  // With neither, all axes are reduced.
  int64_t trailing_rank_ = 0;       // How far negative axes reach into a tensor of unknown rank.
};

Values Prod(OpContext& op) { return {Reduction(op).Apply("ReduceProd", op.Input(0))}; }

// Whether floats lead from the node to a QuantizeV2 that gets its range at run time.
bool FeedsMeasuredQuantization(const Node& node) {
  return IsErrorExposed(node.output(), [](const Use& use) {
    if (!use.user->Is("QuantizeV2")) return ErrorEffect::kPassesOn;
    return use.user->input(2)->constant() ? ErrorEffect::kHides : ErrorEffect::kExposes;
  });
}

// ReduceSum or ReduceMean. A runtime may add in one long chain, which loses more digits than TensorFlow's blocks do. In
// an eight-bit graph that moves values to other levels, and each later layer amplifies it, so there a long sum is
// taken in float64.
Value* Accumulate(const OpContext& op, const Reduction& reduction, std::string_view onnx_op) {
  constexpr double kLongestShortSum = 32;
  Builder& b = op.builder();
  Value* x = op.Input(0);
  if (x->dtype() != DType::kFloat32 || op.node().outputs().empty() || !FeedsMeasuredQuantization(op.node()) ||
      reduction.Count()->ConstantScalar().value_or(kInfinity) <= kLongestShortSum) {
    return reduction.Apply(onnx_op, x);
  }
  return b.Cast(reduction.Apply(onnx_op, b.Cast(x, DType::kFloat64)), x->dtype());
}

Values Sum(OpContext& op) { return {Accumulate(op, Reduction(op), "ReduceSum")}; }

Values Mean(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const Reduction reduction(op);
  if (IsFloat(x->dtype())) return {Accumulate(op, reduction, "ReduceMean")};
  // TensorFlow sums integers in 64 bits, and truncates the quotient.
  Value* sum = reduction.Apply("ReduceSum", b.Int64(x));
  if (x->dtype() == DType::kUInt64) sum = b.Cast(sum, DType::kUInt64);
  return {b.Cast(b.Div(sum, b.Cast(b.Max(reduction.Count(), 1), sum->dtype())), x->dtype())};
}

Values MaxOrMin(OpContext& op) {
  Builder& b = op.builder();
  Value* x = op.Input(0);
  const bool is_max = op.name() == "Max";
  const Reduction reduction(op);
  Value* result = reduction.Apply(is_max ? "ReduceMax" : "ReduceMin", x);
  if (result == x) return {x};
  if (!IsInteger(x->dtype())) {
    // ONNX's extremes may skip NaN. The sum of magnitudes bounds them, and is NaN just when an element is.
    Value* bound = reduction.Apply("ReduceL1", x);
    return {is_max ? b.Min(result, bound) : b.Max(result, b.Neg(bound))};
  }
  // The extreme of no integers is the type's opposite limit, which ONNX promises only from opset 20 on.
  Value* count = reduction.Count();
  if (const auto known = count->Elements(); known && known->front().IsAtLeast(1)) return {result};
  const int unused_bits = 64 - 8 * WidthOf(x->dtype());
  const int64_t lowest = IsSignedInteger(x->dtype()) ? std::numeric_limits<int64_t>::min() >> unused_bits : 0;
  return {b.Where(b.Equal(count, 0), is_max ? lowest : ~lowest, result)};
}

Value* AnyOf(const OpContext& op, Value* x) {
  Builder& b = op.builder();
  // Unlike ReduceMax, ReduceSum is defined for an empty axis at every opset, and takes run-time axes from 13 on.
  return b.Greater(Reduction(op).Apply("ReduceSum", b.Cast(x, DType::kInt32)), 0);
}

Values Any(OpContext& op) { return {AnyOf(op, op.Input(0))}; }

Values All(OpContext& op) { return {op.builder().Not(AnyOf(op, op.builder().Not(op.Input(0))))}; }

Values EuclideanNorm(OpContext& op) {
  Builder& b = op.builder();
  Value* sum = Reduction(op).Apply("ReduceSum", Square(b, op.Input(0)));
  return {IsFloat(sum->dtype()) ? b.Sqrt(sum) : b.Cast(b.Sqrt(b.Cast(sum, DType::kFloat64)), sum->dtype())};
}

Value* L2Loss(Builder& b, Value* x) {
  return b.Mul(b.Assume(b.Op("ReduceSumSquare", {x}, {{"keepdims", 0}}), {}), 0.5);
}

// Input 0 around the axis that input 1 gives. Without a rank, even a constant axis is resolved at run time.
AxisView AroundAxis(const OpContext& op) {
  Builder& b = op.builder();
  const bool is_known = op.Input(1)->constant() && op.Input(0)->has_rank();
  return {b, op.Input(0), is_known ? Operand(op.ConstantInt(1, "the axis")) : b.Int64(b.AsScalar(op.Input(1)))};
}

Values ArgMaxOrMin(OpContext& op) {
  Builder& b = op.builder();
  const AxisView view = AroundAxis(op);
  Value* x = view.Enter(op.Input(0));
  if (x->dtype() == DType::kBool) x = b.Cast(x, DType::kInt32);
  return {b.Cast(view.Leave(b.Op(op.name(), {x}, {{"axis", view.axis()}, {"keepdims", 0}})), op.OutputType())};
}

Values Cumsum(OpContext& op) {
  Builder& b = op.builder();
  Attrs attrs;
  for (const char* flag : {"exclusive", "reverse"}) {
    if (op.Bool(flag)) attrs.Set(flag, 1);
  }
  return {b.Op("CumSum", {op.Input(0), b.AsScalar(op.Input(1))}, attrs)};
}

// A scan in log2(length) steps, each of which combines every element with the one twice as far back as before.
Values Scan(OpContext& op, double identity, const BinaryFunction& combine) {
  Builder& b = op.builder();
  const AxisView view = AroundAxis(op);
  Value* input = view.Enter(op.Input(0));
  const int64_t axis = view.axis();
  const bool reverse = op.Bool("reverse");
  Value* length = b.DimOf(input, axis);
  const auto shifted = [&](Builder& b, Value* x, Value* distance) {
    Values dims;
    for (int64_t i = 0; i < input->rank(); ++i) dims.push_back(i == axis ? distance : b.DimOf(input, i));
    Value* filler = b.Fill(dims, x->dtype(), identity);
    Value* result = reverse ? b.Slice(b.Concat({x, filler}, axis), axis, distance)
                            : b.Slice(b.Concat({filler, x}, axis), axis, 0, length);
    return b.Assume(result, input->shape());
  };

  Value* x = op.Bool("exclusive") ? shifted(b, input, b.Int(1)) : input;
  if (const Dim& size = input->dim(axis); size.is_static()) {
    for (uint64_t distance = 1; std::cmp_less(distance, size.value()); distance *= 2) {
      x = combine(b, x, shifted(b, x, b.Int(static_cast<int64_t>(distance))));
    }
  } else {
    x = b.Loop(nullptr, b.Less(1, length), {x, b.Int(1)}, [&](Builder& body, Value*, const Values& state) {
           Value* next = body.Mul(state[1], 2);
           Value* combined = combine(body, state[0], shifted(body, state[0], state[1]));
           return LoopStep{.state = {combined, next}, .keep_going = body.Less(next, length)};
         }).front();
  }
  x = view.Leave(x);
  return {op.Input(0)->has_rank() ? b.Assume(x, op.Input(0)->shape()) : x};
}

Values Cumprod(OpContext& op) {
  return Scan(op, 1, [](Builder& b, Value* x, Value* y) { return b.Mul(x, y); });
}

Values CumulativeLogsumexp(OpContext& op) {
  return Scan(op, -kInfinity, [](Builder& b, Value* x, Value* y) {
    Value* gap = b.Where(b.Equal(x, y), 0, b.Abs(b.Sub(x, y)));  // Equal infinities have no difference.
    Value* excess = Log1p(b, b.Exp(b.Neg(gap)));
    return b.Add(b.Max(x, y), excess);
  });
}

}  // namespace

void RegisterReductionOps(Registry& registry) {
  registry.Add("Sum", Sum);
  registry.Add("Prod", Prod);
  registry.Add("Mean", Mean);
  registry.Add({"Max", "Min"}, MaxOrMin);
  registry.Add("Any", Any);
  registry.Add("All", All);
  registry.Add("EuclideanNorm", InFloat32(EuclideanNorm));
  registry.Add("L2Loss", InFloat32(Unary(L2Loss)));
  registry.Add({"ArgMax", "ArgMin"}, ArgMaxOrMin);
  registry.Add("Cumsum", Cumsum);
  registry.Add("Cumprod", InFloat32(Cumprod))
      .Limits("The factors are multiplied in another order, which matters only if a partial product overflows.");
  registry.Add("CumulativeLogsumexp", InFloat32(CumulativeLogsumexp));
  registry.Add("stablehlo.cumulative_max", [](OpContext& op) {
    return Scan(op, -kInfinity, [](Builder& b, Value* x, Value* y) { return b.Max(x, y); });
  });
  registry.Add("stablehlo.cumulative_min", [](OpContext& op) {
    return Scan(op, kInfinity, [](Builder& b, Value* x, Value* y) { return b.Min(x, y); });
  });
}

}  // namespace tf2onnx
