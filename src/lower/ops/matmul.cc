// Matrix products, and the tensor contractions that reduce to them.

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "import/wire.h"
#include "lower/registry.h"
#include "lower/shared/matrices.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

Value* WithRank(Builder& b, Value* x, int64_t rank) { return x->has_rank() ? x : b.Assume(x, UnknownShape(rank)); }

Values MatMul(OpContext& op) {
  Builder& b = op.builder();
  const auto operand = [&](int64_t index, std::string_view transpose) {
    Value* x = b.Cast(WithRank(b, op.Input(index), 2), op.OutputType());
    return op.Bool(transpose) ? TransposeMatrices(b, x) : x;
  };
  Value* left = operand(0, "transpose_a");
  return {b.MatMul(left, operand(1, "transpose_b"))};
}

Values BatchMatMul(OpContext& op) {
  Builder& b = op.builder();
  const auto operand = [&](int64_t index, std::string_view adjoint) {
    Value* x = b.Cast(op.Input(index), op.OutputType());
    return op.Bool(adjoint) ? TransposeMatrices(b, x) : x;
  };
  Value* left = operand(0, "adj_x");
  return {b.MatMul(left, operand(1, "adj_y"))};
}

Values FusedMatMul(OpContext& op) {
  Builder& b = op.builder();
  Value* x = MatMul(op).front();
  int64_t next_argument = 2;
  for (const std::string& step : op.attrs().StringList("fused_ops")) {
    if (step == "BiasAdd" || step == "Add") {
      x = b.Add(x, op.Input(next_argument++));
    } else if (step == "GeluExact" || step == "GeluApproximate") {
      x = b.Op("Gelu", {x}, {{"approximate", step == "GeluExact" ? "none" : "tanh"}});
    } else if (step == "LeakyRelu") {
      x = op.LowerAs(step, {x}, {{"alpha", op.Float("leakyrelu_alpha")}}).front();
    } else if (step == "Relu" || step == "Relu6" || step == "Elu" || step == "Tanh" || step == "Sigmoid") {
      x = op.LowerAs(step, {x}).front();
    } else {
      Refuse("the fused op ", Quoted(step), " is not supported");
    }
  }
  return {x};
}

// An operand of a contraction, with a label for each axis. Axes with one label have one size.
struct Term {
  Value* value;
  Ints labels;
};

// The labels of `order` that are in `set`, or that are not.
Ints Within(Ints order, const Ints& set) {
  std::erase_if(order, [&](int64_t label) { return !Contains(set, label); });
  return order;
}
Ints Without(Ints order, const Ints& set) {
  std::erase_if(order, [&](int64_t label) { return Contains(set, label); });
  return order;
}

Ints AxesOf(const Term& term, Ints labels) {
  for (int64_t& label : labels) label = std::find(term.labels.begin(), term.labels.end(), label) - term.labels.begin();
  return labels;
}

bool HasRepeats(Ints labels) {
  std::sort(labels.begin(), labels.end());
  return std::adjacent_find(labels.begin(), labels.end()) != labels.end();
}

Value* Arranged(Builder& b, const Term& term, const Ints& order) {
  return order == term.labels ? term.value : b.Transpose(term.value, AxesOf(term, order));
}

Values SizesOf(Builder& b, const Term& term, const Ints& labels) {
  Values sizes;
  for (const int64_t axis : AxesOf(term, labels)) sizes.push_back(b.DimOf(term.value, axis));
  return sizes;
}

// Keeps the axes of `separate`, and makes one axis of each group after them.
Value* Grouped(Builder& b, const Term& term, const Ints& separate, const std::vector<Ints>& groups) {
  Ints order = separate;
  for (const Ints& group : groups) order = Concatenated(order, group);
  const Term arranged = {Arranged(b, term, order), order};
  if (std::all_of(groups.begin(), groups.end(), [](const Ints& group) { return group.size() == 1; })) {
    return arranged.value;
  }
  Values dims = SizesOf(b, arranged, separate);
  for (const Ints& group : groups) {
    Value* product = b.Int(1);
    for (Value* size : SizesOf(b, arranged, group)) product = b.Mul(product, size);
    dims.push_back(product);
  }
  return b.Reshape(arranged.value, dims);
}

Term SummedExcept(Builder& b, const Term& term, const Ints& kept) {
  return {b.Reduce("ReduceSum", term.value, AxesOf(term, Without(term.labels, kept))), Within(term.labels, kept)};
}

// Replaces each pair of axes that share a label with their diagonal.
Term Diagonals(Builder& b, Term term) {
  for (int64_t second = std::ssize(term.labels) - 1; second > 0; --second) {
    const int64_t label = term.labels[second];
    const int64_t first = AxesOf(term, {label}).front();
    if (first == second) continue;
    const Term by_axis = {term.value, Iota(0, std::ssize(term.labels))};
    const Ints others = Without(by_axis.labels, {first, second});
    Value* size = b.DimOf(term.value, first);
    Value* positions = b.Mul(b.Range(0, size), b.Add(size, 1));
    Value* diagonal = b.Gather(Grouped(b, by_axis, others, {{first, second}}), positions, std::ssize(others));
    Ints perm = Iota(0, std::ssize(others));
    perm.insert(perm.begin() + first, std::ssize(others));
    term.value = b.Transpose(diagonal, perm);
    term.labels.erase(term.labels.begin() + second);
  }
  return term;
}

// One way to write a contraction as [batch, rows, inner] x [batch, inner, columns].
struct ProductPlan {
  Term left;
  Term right;
  Ints batch;
  Ints rows;
  Ints inner;
  Ints columns;

  Ints ResultLabels() const { return Concatenated(Concatenated(batch, rows), columns); }

  // The Transposes left after folding. A tie goes to the plan with the weights on the right, where runtimes pack them.
  int Cost(const Ints& output) const {
    const auto transposes = [&](const Term& term, const Ints& first, const Ints& second) {
      return !term.value->constant() && term.labels != Concatenated(Concatenated(batch, first), second) ? 1 : 0;
    };
    const int count = transposes(left, rows, inner) + transposes(right, inner, columns);
    return 2 * (count + (ResultLabels() != output ? 1 : 0)) + (left.value->constant() ? 1 : 0);
  }
};

ProductPlan CheapestPlan(const Term& x, const Term& y, const Ints& output) {
  std::optional<ProductPlan> best;
  for (const auto& [left, right] : {std::pair(x, y), std::pair(y, x)}) {
    const Ints shared = Within(left.labels, right.labels);
    const Ints operands = Concatenated(left.labels, Without(right.labels, shared));
    for (const Ints& outer : {output, Within(operands, output)}) {
      for (const Ints& inner : {left.labels, right.labels}) {
        const ProductPlan plan = {left,
                                  right,
                                  Within(outer, shared),
                                  Without(outer, right.labels),
                                  Without(inner, output),
                                  Without(outer, left.labels)};
        if (!best || plan.Cost(output) < best->Cost(output)) best = plan;
      }
    }
  }
  return *best;
}

// Gives a term the output's axes, of size 1 where it has none.
Value* Aligned(Builder& b, const Term& term, const Ints& output) {
  const Ints missing = AxesOf({nullptr, output}, Without(output, term.labels));
  return b.Unsqueeze(Arranged(b, term, Within(output, term.labels)), missing);
}

Value* Contract(Builder& b, Term x, Term y, const Ints& output) {
  x = SummedExcept(b, x, Concatenated(output, y.labels));
  y = SummedExcept(b, y, Concatenated(output, x.labels));
  if (Without(x.labels, output).empty()) {
    Value* aligned = Aligned(b, x, output);
    return b.Mul(aligned, Aligned(b, y, output));
  }
  const ProductPlan plan = CheapestPlan(x, y, output);
  // Against a single matrix, MatMul takes any number of row axes.
  const bool merges_rows = !plan.batch.empty();
  Value* left = merges_rows ? Grouped(b, plan.left, plan.batch, {plan.rows, plan.inner})
                            : Grouped(b, plan.left, plan.rows, {plan.inner});
  Value* product = b.MatMul(left, Grouped(b, plan.right, plan.batch, {plan.inner, plan.columns}));
  if (plan.columns.size() != 1 || (merges_rows && plan.rows.size() != 1)) {
    const Term grouped = {product, merges_rows ? plan.batch : plan.rows};
    Values dims = SizesOf(b, grouped, grouped.labels);
    for (Value* size : SizesOf(b, plan.left, merges_rows ? plan.rows : Ints{})) dims.push_back(size);
    for (Value* size : SizesOf(b, plan.right, plan.columns)) dims.push_back(size);
    product = b.Reshape(product, dims);
  }
  return Arranged(b, {product, plan.ResultLabels()}, output);
}

constexpr std::string_view kEllipsis = "...";

bool HasEllipsis(std::string_view subscripts) { return subscripts.find(kEllipsis) != std::string_view::npos; }

// Letters are their own labels. The axes of an ellipsis count back from -1, which aligns them as broadcasting does.
Ints LabelsOf(std::string_view subscripts, int64_t ellipsis_rank) {
  Ints labels;
  while (!subscripts.empty()) {
    const bool is_ellipsis = subscripts.starts_with(kEllipsis);
    labels = Concatenated(labels, is_ellipsis ? Iota(-ellipsis_rank, 0) : Ints{static_cast<uint8_t>(subscripts[0])});
    subscripts.remove_prefix(is_ellipsis ? kEllipsis.size() : 1);
  }
  return labels;
}

std::string WithoutRepeats(std::string_view subscripts) {
  std::string distinct;
  for (const char label : subscripts) {
    if (label == '.' || distinct.find(label) == std::string::npos) distinct += label;
  }
  return distinct;
}

// Spreads each axis of `term` over the diagonal of those that have its label in `output`.
Value* OnDiagonals(Builder& b, const Term& term, const Ints& output) {
  const Term spread = {nullptr, output};
  const Ints firsts = AxesOf(spread, term.labels);
  const Ints axes = Iota(0, std::ssize(output));
  Value* y = b.Unsqueeze(term.value, Without(axes, firsts));
  for (const int64_t axis : Without(axes, firsts)) {
    const int64_t first = AxesOf(spread, {output[axis]}).front();
    Value* positions = b.Range(0, b.DimOf(y, first));
    const auto along = [&](int64_t own) { return b.Unsqueeze(positions, Without(axes, {own})); };
    Value* rows = along(first);
    y = b.Where(b.Equal(rows, along(axis)), y, 0);
  }
  return y;
}

// ONNX's Einsum broadcasts ellipses only if they have as many axes.
Values WithEqualEllipses(Builder& b, Values inputs, const std::vector<std::string_view>& operands) {
  if (operands.size() != 2 || !HasEllipsis(operands[0]) || !HasEllipsis(operands[1])) return inputs;
  Values lengths;
  for (const size_t i : {0, 1}) lengths.push_back(b.Sub(b.RankOf(inputs[i]), std::ssize(LabelsOf(operands[i], 0))));
  for (const size_t i : {0, 1}) {
    const auto start = static_cast<int64_t>(operands[i].find(kEllipsis));
    Value* ones = b.Fill({b.Max(b.Sub(lengths[1 - i], lengths[i]), 0)}, DType::kInt64, 1);
    inputs[i] = b.Reshape(inputs[i], {b.ShapeOf(inputs[i], 0, start), ones, b.ShapeOf(inputs[i], start)});
  }
  return inputs;
}

Values Einsum(OpContext& op) {
  Builder& b = op.builder();
  std::string equation = op.String("equation");
  std::erase(equation, ' ');
  const std::vector<std::string_view> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string_view> operands = absl::StrSplit(sides[0], ',');
  const auto malformed = [&] { Refuse("the equation ", Quoted(equation), " does not fit the operands"); };
  if (sides.size() != 2 || operands.size() != op.inputs().size() || operands.size() > 2) malformed();
  if (const std::string distinct = WithoutRepeats(sides[1]); distinct != sides[1]) {
    Value* y = op.LowerAs("Einsum", op.inputs(), {{"equation", absl::StrCat(sides[0], "->", distinct)}})[0];
    const int64_t ellipsis_rank = y->rank() - std::ssize(LabelsOf(distinct, 0));
    return {OnDiagonals(b, {y, LabelsOf(distinct, ellipsis_rank)}, LabelsOf(sides[1], ellipsis_rank))};
  }

  std::vector<Term> terms;
  Ints all_labels;
  int64_t ellipsis_rank = 0;
  for (const std::string_view subscripts : operands) {
    Value* x = op.Input(std::ssize(terms));
    if (!x->has_rank() && HasEllipsis(subscripts)) {
      return {b.Op("Einsum", WithEqualEllipses(b, op.inputs(), operands), {{"equation", equation}})};
    }
    const int64_t letters = std::ssize(LabelsOf(subscripts, 0));
    x = WithRank(b, x, letters);
    const Ints labels = LabelsOf(subscripts, std::max<int64_t>(x->rank() - letters, 0));
    if (std::ssize(labels) != x->rank()) malformed();
    ellipsis_rank = std::max(ellipsis_rank, x->rank() - letters);
    all_labels = Concatenated(all_labels, labels);
    terms.push_back(Diagonals(b, {x, labels}));
  }
  const Ints output = LabelsOf(sides[1], ellipsis_rank);
  if (HasRepeats(output) || !Without(output, all_labels).empty()) malformed();
  if (terms.size() == 2) return {Contract(b, terms[0], terms[1], output)};
  return {Arranged(b, SummedExcept(b, terms[0], output), output)};
}

Values XlaDot(OpContext& op) {
  Builder& b = op.builder();
  // Fields 1 to 4 of DotDimensionNumbers: the contracted axes of each side, then the batch axes of each.
  std::array<Ints, 4> axes;
  for (const WireField& field : WireFields(op.String("dimension_numbers"))) {
    if (field.number > axes.size()) continue;
    field.ForEachScalar(WireType::kVarint,
                        [&](uint64_t axis) { axes[field.number - 1].push_back(static_cast<int64_t>(axis)); });
  }
  const int64_t rank = op.Input(0)->rank();
  const Term left = {b.Cast(op.Input(0), op.OutputType()), Iota(0, rank)};
  Term right = {b.Cast(op.Input(1), op.OutputType()), Iota(rank, rank + op.Input(1)->rank())};
  const Ints left_paired = NormalizeAxes(Concatenated(axes[0], axes[2]), rank);
  const Ints right_paired = NormalizeAxes(Concatenated(axes[1], axes[3]), right.value->rank());
  if (axes[0].size() != axes[1].size() || axes[2].size() != axes[3].size() || HasRepeats(left_paired) ||
      HasRepeats(right_paired)) {
    Refuse("dimension_numbers does not pair the axes of the operands");
  }
  for (size_t i = 0; i < left_paired.size(); ++i) right.labels[right_paired[i]] = left_paired[i];
  const Ints free = Without(Concatenated(left.labels, right.labels), left_paired);
  return {Contract(b, left, right, Concatenated(NormalizeAxes(axes[2], rank), free))};
}

Values Cross(OpContext& op) {
  Builder& b = op.builder();
  const auto rotated = [&](Value* x) { return b.Gather(x, b.Vector({1, 2, 0}), -1); };
  Value* forward = b.Mul(op.Input(0), rotated(op.Input(1)));
  return {rotated(b.Sub(forward, b.Mul(rotated(op.Input(0)), op.Input(1))))};
}

}  // namespace

void RegisterMatmulOps(Registry& registry) {
  registry.Add({"MatMul", "SparseMatMul"}, MatMul);
  registry.Add({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}, BatchMatMul);
  registry.Add("_FusedMatMul", FusedMatMul);
  registry.Add("Einsum", Einsum).Limits("An output that repeats a label needs a known rank.");
  registry.Add({"XlaDot", "XlaDotV2"}, XlaDot);
  registry.Add("Cross", Cross);
}

}  // namespace tf2onnx
