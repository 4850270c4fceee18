#include "driver/boundary.h"

#include <algorithm>
#include <map>
#include <set>

#include "builder/builder.h"
#include "ir/provenance.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

using Names = std::vector<std::string>;

Names InputNames(const Graph& model) {
  Names names;
  for (const Value* input : model.inputs()) names.push_back(input->name());
  return names;
}

size_t PositionOf(const std::string& name, const Names& old_names, const Names& new_names, std::string_view flag) {
  for (const std::string& spelling :
       {name, name + ":0", name.ends_with(":0") ? name.substr(0, name.size() - 2) : name}) {
    for (const Names* names : {&old_names, &new_names}) {
      const auto position = static_cast<size_t>(std::ranges::find(*names, spelling) - names->begin());
      if (position < std::min(names->size(), old_names.size())) return position;
    }
  }
  UsageError(flag, " names ", Quoted(name), ", but the model has ", QuotedList(old_names));
}

std::set<size_t> PositionsOf(const Names& names, const Names& old_names, const Names& new_names,
                             std::string_view flag) {
  std::set<size_t> positions;
  for (const std::string& name : names) positions.insert(PositionOf(name, old_names, new_names, flag));
  return positions;
}

int64_t ImageRank(const Value& value, const std::string& name, std::string_view flag) {
  if (!value.has_rank() || value.rank() < 3) {
    UsageError(flag, " needs a batch, spatial axes and channels, but ", Quoted(name), " is ", value.type());
  }
  return value.rank();
}

void CheckNewNames(const Names& old_names, const Names& new_names, std::string_view kind) {
  if (new_names.empty()) return;
  if (new_names.size() != old_names.size()) {
    UsageError("--rename-", kind, "s gives ", Count(std::ssize(new_names), "name"), ", but the model has ",
               Count(std::ssize(old_names), kind), ": ", QuotedList(old_names));
  }
  std::set<std::string> seen;
  for (const std::string& name : new_names) {
    if (name.empty() || !seen.insert(name).second)
      UsageError("--rename-", kind, "s needs names that are distinct and not empty");
    if (!IsValidUtf8(name)) UsageError("--rename-", kind, "s takes UTF-8 text, not ", Quoted(name));
  }
}

void MakeChannelsFirst(Value& input, const Target& target) {
  const int64_t rank = ImageRank(input, input.name(), "--inputs-as-nchw");
  const std::vector<Use> uses = input.uses();
  input.set_type({input.dtype(), Permuted(input.shape(), ToChannelsFirst(rank))});
  // Not deduplicated: an existing Transpose of this input meant the old layout.
  Builder b(*input.graph()->first(), target);
  const Type original = {input.dtype(), Permuted(input.shape(), ToChannelsLast(rank))};
  Value* restored = b.Opaque("Transpose", {&input}, {{"perm", ToChannelsLast(rank)}}, {original})->output();
  if (Provenance* provenance = input.graph()->provenance()) provenance->OnReplace(input, *restored);
  for (const Use& use : uses) use.user->SetInput(use.index, restored);
}

}  // namespace

void NameInputDims(Graph& model, const BoundaryOptions& options) {
  std::map<std::string, Dim> symbols;
  for (const auto& [input_name, names] : options.dim_names) {
    Value* input = model.inputs()[PositionOf(input_name, InputNames(model), options.rename_inputs, "--dim-names")];
    Shape shape = input->type().shape.value_or(UnknownShape(std::ssize(names)));
    if (names.size() > shape.size())
      UsageError("--dim-names has too many names for ", Quoted(input_name), ", ", input->type());
    for (size_t axis = 0; axis < names.size(); ++axis) {
      if (names[axis].empty()) continue;
      if (shape[axis].is_static()) {
        UsageError("--dim-names cannot name axis ", axis, " of ", Quoted(input_name), ", whose size is always ",
                   shape[axis]);
      }
      shape[axis] = symbols.try_emplace(names[axis], Dim::Unknown(names[axis])).first->second;
    }
    input->set_type({input->dtype(), shape});
  }
}

TransposedPorts AdaptBoundary(Graph& model, const BoundaryOptions& options, const Target& target) {
  const Names inputs = InputNames(model);
  const Names outputs = model.output_names();
  CheckNewNames(inputs, options.rename_inputs, "input");
  CheckNewNames(outputs, options.rename_outputs, "output");

  TransposedPorts transposed = {
      PositionsOf(options.inputs_as_nchw, inputs, options.rename_inputs, "--inputs-as-nchw"),
      PositionsOf(options.outputs_as_nchw, outputs, options.rename_outputs, "--outputs-as-nchw")};

  const ValuePreservingEdits edits(model);
  for (const size_t i : transposed.inputs) MakeChannelsFirst(*model.inputs()[i], target);
  Builder b(model, target);
  for (const size_t i : transposed.outputs) {
    Value* output = model.outputs()[i];
    model.terminator()->SetInput(
        i, b.Transpose(output, ToChannelsFirst(ImageRank(*output, outputs[i], "--outputs-as-nchw"))));
  }

  for (size_t i = 0; i < options.rename_inputs.size(); ++i) model.inputs()[i]->set_name(options.rename_inputs[i]);
  if (!options.rename_outputs.empty()) model.set_output_names(options.rename_outputs);
  return transposed;
}

}  // namespace tf2onnx
