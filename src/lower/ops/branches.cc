// If and Case.

#include "lower/registry.h"
#include "lower/shared/regions.h"

namespace tf2onnx {
namespace {

// Builds an ONNX If whose branches may return any TensorFlow value.
Values Choose(Builder& b, Value* condition, const Builder::Branch& then_branch, const Builder::Branch& else_branch) {
  if (const std::optional<double> known = condition->ConstantScalar()) {
    return (*known != 0 ? then_branch : else_branch)(b);
  }
  // How a result is packed depends on both branches, so the first gets its outputs along with the second.
  std::vector<Crossing> crossings;
  std::optional<Builder> first;
  Values first_results;
  const auto packed_results = [&](Builder& inner, const Values& results) {
    Values packed;
    for (size_t i = 0; i < results.size(); ++i) crossings[i].Pack(inner, results[i], packed);
    return packed;
  };
  const Values outputs = b.If(
      condition,
      [&](Builder& inner) {
        first_results = then_branch(inner);
        first = inner;
        return Values{};
      },
      [&](Builder& inner) {
        const Values results = else_branch(inner);
        if (results.size() != first_results.size()) Refuse("the branches differ in their outputs");
        for (size_t i = 0; i < results.size(); ++i)
          crossings.emplace_back(first_results[i], b.graph()).Widen(results[i]);
        first->graph().SetOutputs(packed_results(*first, first_results));
        return packed_results(inner, results);
      });
  std::span<Value* const> packed = outputs;
  Values results;
  for (const Crossing& crossing : crossings) results.push_back(crossing.Unpack(b, packed));
  return results;
}

Values If(OpContext& op) {
  return Choose(
      op.builder(), Truth(op.builder(), op.Input(0)), [&](Builder& inner) { return op.LowerRegion(0, inner); },
      [&](Builder& inner) { return op.LowerRegion(1, inner); });
}

// Halving keeps the nesting shallow, which protobuf parsers limit.
Values ChooseAmong(OpContext& op, Builder& b, Value* index, int64_t first, int64_t end) {
  if (end - first == 1) return op.LowerRegion(first, b);
  const int64_t middle = (first + end) / 2;
  return Choose(
      b, b.Less(index, middle), [&](Builder& inner) { return ChooseAmong(op, inner, index, first, middle); },
      [&](Builder& inner) { return ChooseAmong(op, inner, index, middle, end); });
}

// An index out of range, on either side, selects the last branch.
Values Case(OpContext& op) {
  Builder& b = op.builder();
  const int64_t count = std::ssize(op.node().regions());
  if (count == 0) Refuse("it has no branches");
  Value* index = b.AsScalar(op.Input(0));
  return ChooseAmong(op, b, b.Where(b.Less(index, 0), count - 1, index), 0, count);
}

}  // namespace

void RegisterBranchesOps(Registry& registry) {
  const std::string limits = "Every branch must return the same table. Returning a list needs opset 13.";
  registry.Add({"If", "StatelessIf"}, If).AnyType().Limits(limits);
  registry.Add({"Case", "StatelessCase"}, Case).AnyType().Limits(limits);
}

}  // namespace tf2onnx
