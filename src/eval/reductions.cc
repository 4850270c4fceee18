// Kernels that combine or order the elements along axes. Floats accumulate in double, and integers wrap.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "eval/kernel.h"
#include "support/error.h"

namespace tf2onnx {
namespace {

using Doubles = std::vector<double>;

// These kernels widen their whole input, at eight bytes an element.
constexpr int64_t kMostElements = int64_t{1} << 26U;

// A tensor with some axes moved to the end, as `count` consecutive lines of `length` elements.
struct Lines {
  Tensor elements;
  Ints perm;
  int64_t count;
  int64_t length;

  // Undoes the move, for a result that has lines along one axis.
  Tensor Restore(const Tensor& result, int64_t result_length) const {
    Ints dims = elements.dims();
    dims.back() = result_length;
    return result.Reshaped(dims).Transposed(InversePermutation(perm));
  }
};

Lines LinesAlong(const Tensor& x, const Ints& axes) {
  if (x.size() > kMostElements || x.dtype() == DType::kUInt64) Refuse("the tensor does not widen");
  Ints perm = Iota(0, x.rank());
  const auto kept =
      std::ranges::stable_partition(perm, [&](int64_t axis) { return !Contains(axes, axis); }).begin() - perm.begin();
  const Tensor moved = x.Transposed(perm);
  const int64_t count = ProductOf(moved.dims(), 0, kept);
  if (count > kMostElements) Refuse("the result is too large");
  return {moved, perm, count, ProductOf(moved.dims(), kept, x.rank())};
}

Ints ReducedDims(const KernelCall& call, const Ints& axes) {
  Ints dims;
  for (int64_t axis = 0; axis < call.Input(0).rank(); ++axis) {
    if (!Contains(axes, axis)) {
      dims.push_back(call.Input(0).dims()[axis]);
    } else if (call.attrs.Bool("keepdims", true)) {
      dims.push_back(1);
    }
  }
  return dims;
}

int64_t WrappingAdd(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
int64_t WrappingMultiply(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

struct Reduction {
  double (*on_reals)(double total, double x);
  int64_t (*on_integers)(int64_t total, int64_t x);  // Null if integers are not folded.
  double identity = 0;                               // Saturates for integers.
  double (*finish)(double total, double length) = [](double total, double) { return total; };
};

Tensors Reduce(const KernelCall& call, const Reduction& reduction) {
  const Tensor& x = call.Input(0);
  Ints axes = NormalizeAxes(call.IntsOr(1, {}), x.rank());
  if (axes.empty() && !call.attrs.Bool("noop_with_empty_axes", false)) axes = Iota(0, x.rank());
  const Lines lines = LinesAlong(x, axes);
  const Ints dims = ReducedDims(call, axes);

  if (IsFloat(x.dtype())) {
    const Doubles values = lines.elements.ToDoubles();
    Doubles totals(lines.count);
    for (int64_t i = 0; i < lines.count; ++i) {
      const double* line = values.data() + i * lines.length;
      totals[i] = reduction.finish(std::accumulate(line, line + lines.length, reduction.identity, reduction.on_reals),
                                   static_cast<double>(lines.length));
    }
    return {Tensor::FromDoubles(x.dtype(), dims, totals)};
  }
  if (reduction.on_integers == nullptr) return {};
  const Ints values = lines.elements.ToInts();
  const double identity = std::clamp(reduction.identity, LowestOf(x.dtype()), HighestOf(x.dtype()));
  Ints totals(lines.count, Tensor::Scalar(x.dtype(), identity).ToInts()[0]);
  for (int64_t i = 0; i < lines.count; ++i) {
    const int64_t* line = values.data() + i * lines.length;
    totals[i] = std::accumulate(line, line + lines.length, totals[i], reduction.on_integers);
  }
  return {Tensor::FromInts(x.dtype(), dims, totals)};
}

Kernel Reducing(const Reduction& reduction) {
  return [reduction](const KernelCall& call) { return Reduce(call, reduction); };
}

// Integers that sort as the elements do. Refuses NaN, which runtimes order in their own ways.
Ints SortKeys(const Tensor& x) {
  if (!IsFloat(x.dtype())) return x.ToInts();
  Ints keys;
  for (const double value : x.ToDoubles()) {
    if (std::isnan(value)) Refuse("NaN has no order");
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(value < 0 ? -magnitude : magnitude);
  }
  return keys;
}

Tensors ArgExtreme(const KernelCall& call, bool largest) {
  const int64_t axis = call.Axis(0);
  const Lines lines = LinesAlong(call.Input(0), {axis});
  if (lines.length == 0) return {};
  const bool takes_last = call.attrs.Bool("select_last_index", false);
  const Ints keys = SortKeys(lines.elements);
  Ints best(lines.count, 0);
  for (int64_t i = 0; i < lines.count; ++i) {
    const int64_t* line = keys.data() + i * lines.length;
    for (int64_t j = 1; j < lines.length; ++j) {
      if (line[j] == line[best[i]] ? takes_last : (line[j] > line[best[i]]) == largest) best[i] = j;
    }
  }
  return {Tensor::FromInts(DType::kInt64, ReducedDims(call, {axis}), best)};
}

Tensors TopK(const KernelCall& call) {
  const DType dtype = call.Input(0).dtype();
  const Lines lines = LinesAlong(call.Input(0), {call.Axis(-1)});
  const int64_t k = call.Int(1);
  if (k < 0 || k > lines.length) return {};
  const bool largest = call.attrs.Bool("largest", true);
  const Ints keys = SortKeys(lines.elements);
  const Bytes bytes = lines.elements.ReadBytes();
  const int64_t width = WidthOf(dtype);

  std::string values;
  Ints indices;
  for (int64_t i = 0; i < lines.count; ++i) {
    const int64_t* line = keys.data() + i * lines.length;
    Ints order = Iota(0, lines.length);
    std::ranges::stable_sort(order,
                             [&](int64_t a, int64_t b) { return largest ? line[a] > line[b] : line[a] < line[b]; });
    for (int64_t j = 0; j < k; ++j) {
      indices.push_back(order[j]);
      values += bytes.view().substr((i * lines.length + order[j]) * width, width);
    }
  }
  return {lines.Restore(Tensor::FromBytes(dtype, {lines.count, k}, Bytes::Own(std::move(values))), k),
          lines.Restore(Tensor::Int64Vector(indices), k)};
}

template <typename Number, typename Add>
std::vector<Number> RunningTotals(std::vector<Number> values, int64_t length, const Attrs& attrs, Add add) {
  const bool exclusive = attrs.Bool("exclusive", false);
  const bool reverse = attrs.Bool("reverse", false);
  for (int64_t start = 0; start < std::ssize(values); start += length) {
    Number total = 0;
    for (int64_t i = 0; i < length; ++i) {
      Number& value = values[start + (reverse ? length - 1 - i : i)];
      const Number before = std::exchange(total, add(total, value));
      value = exclusive ? before : total;
    }
  }
  return values;
}

Tensors CumSum(const KernelCall& call) {
  const Tensor& x = call.Input(0);
  const Lines lines = LinesAlong(x, {NormalizeAxis(call.Int(1), x.rank())});
  const Tensor totals =
      IsFloat(x.dtype())
          ? Tensor::FromDoubles(x.dtype(), {x.size()},
                                RunningTotals(lines.elements.ToDoubles(), lines.length, call.attrs, std::plus<>()))
          : Tensor::FromInts(x.dtype(), {x.size()},
                             RunningTotals(lines.elements.ToInts(), lines.length, call.attrs, WrappingAdd));
  return {lines.Restore(totals, lines.length)};
}

Tensors Softmax(const KernelCall& call) {
  const Tensor& x = call.Input(0);
  if (!IsFloat(x.dtype())) return {};
  const Lines lines = LinesAlong(x, {call.Axis(-1)});
  Doubles values = lines.elements.ToDoubles();
  for (int64_t start = 0; start < x.size(); start += lines.length) {
    const std::span<double> line = std::span(values).subspan(start, lines.length);
    const double highest = *std::ranges::max_element(line);
    for (double& value : line) value = std::exp(value - highest);
    const double total = std::accumulate(line.begin(), line.end(), 0.0);
    for (double& value : line) value /= total;
  }
  return {lines.Restore(Tensor::FromDoubles(x.dtype(), {x.size()}, values), lines.length)};
}

}  // namespace

void AddReductionKernels(KernelTable& table) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto add = [](double total, double x) { return total + x; };
  const auto add_square = [](double total, double x) { return total + x * x; };
  table["ReduceSum"] = Reducing({add, WrappingAdd});
  table["ReduceMean"] = Reducing({add, nullptr, 0, [](double total, double length) { return total / length; }});
  table["ReduceSumSquare"] = Reducing({add_square, nullptr});
  table["ReduceL1"] = Reducing({[](double total, double x) { return total + std::abs(x); }, nullptr});
  table["ReduceL2"] = Reducing({add_square, nullptr, 0, [](double total, double) { return std::sqrt(total); }});
  table["ReduceProd"] = Reducing({[](double total, double x) { return total * x; }, WrappingMultiply, 1});
  table["ReduceMax"] = Reducing({[](double best, double x) { return x > best || std::isnan(x) ? x : best; },
                                 [](int64_t best, int64_t x) { return std::max(best, x); }, -kInfinity});
  table["ReduceMin"] = Reducing({[](double best, double x) { return x < best || std::isnan(x) ? x : best; },
                                 [](int64_t best, int64_t x) { return std::min(best, x); }, kInfinity});
  table["ArgMax"] = [](const KernelCall& call) { return ArgExtreme(call, true); };
  table["ArgMin"] = [](const KernelCall& call) { return ArgExtreme(call, false); };
  table["TopK"] = TopK;
  table["CumSum"] = CumSum;
  table["Softmax"] = Softmax;
}

}  // namespace tf2onnx
