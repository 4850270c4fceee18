#include "cli/verify/inputs/unknowns.h"

#include <algorithm>
#include <ranges>

#include "ir/onnx_ops.h"

namespace tf2onnx::cli {
namespace {

constexpr size_t kMostChosenElements = 16;

bool TakesSizes(const std::string& op, size_t operand) {
  static const std::set<std::string_view> kAfterData = {"CumSum", "Expand", "Pad",     "Reshape", "Resize",   "Slice",
                                                        "Split",  "Tile",   "Squeeze", "TopK",    "Unsqueeze"};
  if (op == "ConstantOfShape" || op == "Range") return true;
  if (op == "OneHot") return operand == 1;
  if (op == "Pad" && operand == 2) return false;
  return operand > 0 && (kAfterData.contains(op) || IsReduction(op));
}

// The values that shapes are computed from, element by element. A mask that is summed to a length is not one.
std::vector<bool> SourcesOfSizes(const OnnxModel& model) {
  std::vector<bool> gives_sizes(model.values.size());
  const std::vector<const OnnxNode*> nodes = model.Nodes();
  for (const OnnxNode* node : std::views::reverse(nodes)) {
    const std::string& op = node->op;
    const bool moves = HasTrait(op, OpTrait::kReshapes) || HasTrait(op, OpTrait::kRearranges) || op == "Pad";
    const bool computes = IsUnaryElementwise(op) || IsBroadcasting(op) || op == "Concat" || op == "ReduceProd";
    const bool is_needed = std::ranges::any_of(node->outputs, [&](int64_t output) { return gives_sizes[output]; });
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->inputs[i] == kOmitted) continue;
      if (TakesSizes(op, i) || (is_needed && (computes || (moves && i == 0)))) gives_sizes[node->inputs[i]] = true;
    }
  }
  return gives_sizes;
}

}  // namespace

Unknowns::Unknowns(const OnnxModel& model) : dependence_(model.values.size()) {
  const std::vector<bool> gives_sizes = SourcesOfSizes(model);
  for (const int64_t input : model.graph.inputs) {
    dependence_[input].set(inputs_.size() % InputSet().size());
    AddInput(model.values[input], gives_sizes[input]);
  }
  TraceDependence(model.graph);
}

size_t Unknowns::Add(const Unknown& unknown) {
  const size_t index =
      unknown.name.empty() ? all_.size() : by_name_.try_emplace(unknown.name, all_.size()).first->second;
  if (index == all_.size()) all_.push_back(unknown);
  return index;
}

void Unknowns::AddInput(const OnnxValue& declared, bool gives_sizes) {
  using enum Unknown::Kind;
  const size_t position = inputs_.size();
  Input& input = inputs_.emplace_back(Input{&declared});
  if (!declared.dims) input.rank = Add({kRank, "", position});
  const Ints dims = declared.dims.value_or(Ints(kHighestRank, -1));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    input.dims.emplace_back();
    if (dims[axis] >= 0) continue;
    const std::string name = declared.dims ? declared.dim_names[axis] : "";
    input.dims.back() = Add({axis == 0 ? kLeadingSize : kOtherSize, name, position, axis});
  }
  // Paddings come in pairs. Any other matrix is data.
  const bool is_list = dims.size() <= 1 || (dims.size() == 2 && dims[1] == 2) || !declared.dims;
  if (!gives_sizes || !is_list || !IsInteger(declared.dtype)) return;
  for (size_t i = 0; i < kMostChosenElements; ++i) input.elements.push_back(Add({kElement, "", position, i}));
}

void Unknowns::TraceDependence(const OnnxGraph& graph) {
  for (const OnnxNode& node : graph.nodes) {
    InputSet inputs;
    for (const int64_t operand : node.inputs) {
      if (operand != kOmitted) inputs |= dependence_[operand];
    }
    for (const OnnxGraph& region : node.regions) {
      for (const int64_t argument : region.inputs) dependence_[argument] = inputs;
      TraceDependence(region);
      for (const int64_t result : region.outputs) inputs |= dependence_[result];
    }
    for (const int64_t output : node.outputs) dependence_[output] = inputs;
  }
}

InputPlan Unknowns::PlanOf(const Choice& choice) const {
  InputPlan plan;
  for (const Input& input : inputs_) {
    PlannedInput& planned = plan.emplace_back();
    double count = 1;
    for (size_t axis = 0; axis < (input.rank ? choice[*input.rank] : input.dims.size()); ++axis) {
      planned.dims.push_back(input.dims[axis] ? choice[*input.dims[axis]] : (*input.declared->dims)[axis]);
      count *= static_cast<double>(planned.dims.back());
    }
    if (input.elements.empty() || count > kMostChosenElements) continue;
    planned.elements.emplace();
    for (size_t i = 0; i < static_cast<size_t>(count); ++i) planned.elements->push_back(choice[input.elements[i]]);
  }
  return plan;
}

std::map<size_t, size_t> Unknowns::Behind(const Ints& values, const Choice& choice) const {
  const InputPlan plan = PlanOf(choice);
  std::map<size_t, size_t> found;
  for (const int64_t value : values) {
    const InputSet& inputs = dependence_[value];
    const auto add = [&](const std::optional<size_t>& unknown) {
      if (!unknown) return;
      size_t& fewest = found.try_emplace(*unknown, inputs.count()).first->second;
      fewest = std::min(fewest, inputs.count());
    };
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!inputs[i % inputs.size()]) continue;
      add(inputs_[i].rank);
      for (size_t axis = 0; axis < plan[i].dims.size(); ++axis) add(inputs_[i].dims[axis]);
      for (size_t j = 0; j < plan[i].elements.value_or(Ints{}).size(); ++j) add(inputs_[i].elements[j]);
    }
  }
  return found;
}

bool Unknowns::AreSiblings(size_t a, size_t b) const {
  return all_[a].kind == all_[b].kind && all_[a].place == all_[b].place &&
         inputs_[all_[a].input].declared->dims == inputs_[all_[b].input].declared->dims;
}

}  // namespace tf2onnx::cli
