#include "cli/verify/inputs/dry_run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "eval/evaluate.h"
#include "infer/infer.h"
#include "ir/onnx_ops.h"

namespace tf2onnx::cli {
namespace {

constexpr double kMostFoldedElements = 1 << 12;
constexpr double kMostCheapElements = 1 << 25;
constexpr double kMostCheapProducts = 0x1p30;
constexpr int64_t kFirstOutputId = INT32_MAX;

// Infinite if it is not known.
double CountOf(const Value& value) {
  const std::optional<Ints> dims = value.type().is_sequence ? std::nullopt : value.StaticDims();
  return dims ? std::accumulate(dims->begin(), dims->end(), 1.0, std::multiplies()) : INFINITY;
}

bool IsCostly(const Node& node) {
  const double count = CountOf(*node.output());
  if (!std::isfinite(count) || node.Is("DequantizeLinear")) return false;
  if (count > kMostCheapElements) return true;
  // A kernel that the model computes may grow with the inputs too.
  if (!node.op().starts_with("Conv") || !std::isfinite(CountOf(*node.input(1)))) return false;
  const auto channels = static_cast<double>(node.output()->dim(1).value());
  return count / channels * CountOf(*node.input(1)) > kMostCheapProducts;
}

// An empty image is seldom valid, and an empty output shows nothing.
void RequireElements(const Value& value, std::vector<Disagreement>& unmet) {
  for (const Dim& dim : value.type().shape.value_or(Shape{})) {
    if (dim == 0) unmet.push_back({0, 1});
  }
}

class DryRunner {
 public:
  DryRunner(const OnnxModel& model, const std::set<int64_t>& excused)
      : model_(model), excused_(excused), values_(model.values.size()) {
    run_.graph = std::make_unique<Graph>(Dialect::kOnnx);
  }

  DryRun Run(const InputPlan& plan) && {
    for (size_t i = 0; i < plan.size(); ++i) {
      const OnnxValue& input = model_.values[model_.graph.inputs[i]];
      const auto& [dims, elements] = plan[i];
      run_.inputs.push_back(elements ? graph().Constant(Tensor::FromInts(input.dtype, dims, *elements))
                                     : graph().AddInput({input.dtype, ToShape(dims)}, input.name));
      run_.is_costly |= CountOf(*run_.inputs.back()) > kMostCheapElements;
    }
    const Values outputs = RunGraph(model_.graph, run_.inputs);
    for (size_t i = 0; i < outputs.size() && !run_.conflict; ++i) CheckOutput(i, *outputs[i]);
    return std::move(run_);
  }

 private:
  Graph& graph() const { return *run_.graph; }
  Value* Unknown(Type type = {}) const { return graph().AddInput(std::move(type)); }

  Values Read(const Ints& numbers) {
    Values values;
    for (const int64_t number : numbers) {
      if (number != kOmitted && values_[number] == nullptr) {
        const OnnxValue& stored = model_.values[number];
        values_[number] = stored.constant ? graph().Constant(*stored.constant)
                                          : Unknown({stored.dtype, FromPartialShape(stored.dims)});
      }
      values.push_back(number == kOmitted ? nullptr : values_[number]);
    }
    return values;
  }

  // Values that are not given stay unknown.
  void Write(const Ints& numbers, const Values& values) {
    for (size_t i = 0; i < std::min(numbers.size(), values.size()); ++i) values_[numbers[i]] = values[i];
  }

  Values RunGraph(const OnnxGraph& body, const Values& arguments) {
    Write(body.inputs, arguments);
    for (const OnnxNode& node : body.nodes) {
      if (run_.conflict) break;
      const Values operands = Read(node.inputs);
      if (node.op == "If") {
        Write(node.outputs, RunIf(node, *operands.at(0)));
      } else if (node.op == "Loop") {
        Write(node.outputs, RunLoop(node.regions.at(0), operands));
      } else if (node.regions.empty() && !IsOpaque(node.op)) {
        Write(node.outputs, RunOp(node, operands));
      }
    }
    return Read(body.outputs);
  }

  Value* EitherOf(const Value& a, const Value& b) const {
    return Unknown(a.dtype() == b.dtype() ? Joined(a.type(), b.type()) : Type{});
  }

  Values RunIf(const OnnxNode& node, const Value& condition) {
    if (const std::optional<Ints> known = condition.ConstantInts()) {
      return RunGraph(node.regions.at(known == Ints{0} ? 1 : 0), {});
    }
    const Values first = RunGraph(node.regions.at(0), {});
    Values results = RunGraph(node.regions.at(1), {});
    for (size_t i = 0; i < results.size(); ++i) results[i] = EitherOf(*first.at(i), *results[i]);
    return results;
  }

  // The operands are the number of trips, a condition and the state. The body gives a condition, the state and scans.
  Values RunLoop(const OnnxGraph& body, Values operands) {
    operands.resize(std::max<size_t>(operands.size(), 2));
    const std::optional<Ints> trips = operands[0] != nullptr ? operands[0]->ConstantInts() : std::nullopt;
    operands[0] = graph().Constant(Tensor::Scalar(DType::kInt64, 0));
    operands[1] = graph().Constant(Tensor::Scalar(DType::kBool, 1));
    const Values step = RunGraph(body, operands);
    const bool is_counted = trips && trips->size() == 1 && trips->at(0) >= 0 && step.at(0) == operands[1];
    Values results;
    for (size_t i = 1; i < step.size(); ++i) {
      if (i + 1 < operands.size()) {
        results.push_back(EitherOf(*operands[i + 1], *step[i]));
        continue;
      }
      Type scan = step[i]->type();
      if (scan.shape) scan.shape->insert(scan.shape->begin(), is_counted ? Dim(trips->at(0)) : Dim::Unknown());
      results.push_back(Unknown(scan));
    }
    return results;
  }

  Values RunOp(const OnnxNode& source, const Values& operands) {
    if (std::ranges::any_of(operands, [](const Value* x) { return x != nullptr && x->dtype() == DType::kInvalid; })) {
      return {};
    }
    Node& node = *graph().Append(source.op, operands, source.attrs, source.outputs.size());
    std::vector<Disagreement> unmet;
    try {
      unmet = UnmetRequirements(node);
      if (unmet.empty()) InferNode(node);
      if (unmet.empty() && HasTrait(node, OpTrait::kImage)) RequireElements(*node.output(), unmet);
      if (unmet.empty()) {
        run_.is_costly |= IsCostly(node);
        return Folded(node);
      }
    } catch (const std::exception&) {
      unmet.clear();
    }
    Report({source.id, source.inputs, std::move(unmet), {}});
    return {};
  }

  Values Folded(const Node& node) const {
    Values results = node.outputs();
    const auto is_constant = [](const Value* x) { return x == nullptr || x->constant() != nullptr; };
    const auto is_small = [](const Value* x) { return CountOf(*x) <= kMostFoldedElements; };
    if (!std::ranges::all_of(results, is_small) || IsRandom(node.op())) return results;
    const auto tensors = std::ranges::all_of(node.inputs(), is_constant) ? Evaluate(node) : std::nullopt;
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Shape> elements = results[i]->Elements();
      if (tensors) {
        results[i] = graph().Constant(tensors->at(i));
      } else if (const std::optional<Ints> numbers = elements ? StaticDims(*elements) : std::nullopt) {
        results[i] = graph().Constant(Tensor::FromInts(results[i]->dtype(), *results[i]->StaticDims(), *numbers));
      }
    }
    return results;
  }

  void CheckOutput(size_t index, const Value& output) {
    const int64_t number = model_.graph.outputs[index];
    const Ints declared = model_.values[number].dims.value_or(Ints{});
    std::vector<Disagreement> unmet;
    if (!Contains(declared, 0)) RequireElements(output, unmet);
    if (output.has_rank() && output.rank() == std::ssize(declared)) {
      for (int64_t axis = 0; axis < output.rank(); ++axis) {
        const Dim& size = output.dim(axis);
        if (declared[axis] >= 0 && size.is_static() && size != declared[axis]) {
          unmet.push_back({size.value(), declared[axis]});
        }
      }
    }
    if (!unmet.empty()) Report({kFirstOutputId + static_cast<int64_t>(index), {number}, std::move(unmet), {}});
  }

  void Report(Conflict conflict) {
    if (excused_.contains(conflict.node)) return;
    std::erase(conflict.operands, kOmitted);
    for (const Value* operand : Read(conflict.operands)) {
      for (const std::optional<Shape>& numbers : {operand->type().shape, operand->Elements()}) {
        for (const Dim& number : numbers.value_or(Shape{})) {
          if (number.is_static() && number.value() > 0) conflict.numbers.insert(number.value());
        }
      }
    }
    run_.conflict = std::move(conflict);
  }

  const OnnxModel& model_;
  const std::set<int64_t>& excused_;
  Values values_;
  DryRun run_;
};

}  // namespace

DryRun RunDry(const OnnxModel& model, const InputPlan& plan, const std::set<int64_t>& excused) {
  return DryRunner(model, excused).Run(plan);
}

}  // namespace tf2onnx::cli
