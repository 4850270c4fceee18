#include "import/keras/cuts.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <utility>

#include "import/keras/call.h"
#include "ir/provenance.h"

namespace tf2onnx::keras {
namespace {

constexpr std::string_view kStandIn = "keras.Refused";

// "split:1" is the second output of the layer "split".
std::pair<std::string, std::optional<size_t>> NameAndIndex(const std::string& typed) {
  const size_t colon = typed.rfind(':');
  size_t index = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(typed.substr(colon + 1), &index)) return {typed, std::nullopt};
  return {typed.substr(0, colon), index};
}

}  // namespace

Cuts::Cuts(const Layer& model, bool has_outputs) : has_outputs_(has_outputs), model_(&model) {
  for (const Layer::Child& child : model.children) outermost_names_.insert(child.layer->name);
}

Exprs Cuts::Run(Call& model, const Layer& layer, const Argument& arguments) {
  const auto run = [&] {
    if (!layer.refusal.empty()) Refuse(layer.refusal);
    Exprs outputs = model.Inner(layer, arguments).Run();
    RememberTensors(model.trace().cursor, layer, outputs);
    return outputs;
  };
  if (!is_cut()) return run();

  const Exprs given = arguments.Tensors();
  const auto refused = std::ranges::find_if(given, [&](const Expr& x) { return IsRefused(x); });
  // Some of a nested model's layers may not read it.
  if (refused != given.end() && !layer.is_model()) return {*refused};

  const absl::Cleanup restore = [this, outer = model_, length = prefix_.size()] {
    model_ = outer;
    prefix_.resize(length);
  };
  if (layer.is_model() && model_ == &model.layer()) {
    model_ = &layer;
    absl::StrAppend(&prefix_, layer.name, "/");
  }
  Cursor& cursor = model.trace().cursor;
  const Cursor before = cursor;
  try {
    return run();
  } catch (const Error& error) {
    // Nested models can multiply, so the limit on calls must end the conversion.
    if (error.kind() == ErrorKind::kBug || error.kind() == ErrorKind::kUsage || model.trace().is_too_large()) throw;
    cursor = before;
    if (refused != given.end()) return {*refused};
    const Expr stand_in = Op(kStandIn, {Constant(cursor, Tensor::Scalar(DType::kFloat32, 0))});
    refusals_.emplace(stand_in.value, error);
    return {stand_in};
  }
}

void Cuts::RememberTensors(const Cursor& cursor, const Layer& layer, const Exprs& outputs) {
  Provenance* provenance = cursor.graph->provenance();
  if (provenance == nullptr || layer.is_model()) return;
  std::vector<std::string> path = {layer.name};
  for (const Source* outer = cursor.source.get(); outer != nullptr; outer = outer->caller.get()) {
    // A wrapper may run a model on all steps at once, where Keras runs it on each.
    if (outer->op != "Sequential" && outer->op != "Functional" && outer->op != "Model") return;
    path.push_back(outer->name);
  }
  const int call = call_counts_[path]++;
  const auto source = std::make_shared<const Source>(layer.name, layer.class_name, cursor.source);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Expr& output = outputs[i];
    if (!output || output.storage != Storage::kDense) continue;
    const SourceTensor tensor = {.node = source, .output = i, .dtype = output.dtype(), .call = call};
    provenance->Add(*output.value, {std::make_shared<const SourceTensor>(tensor)});
  }
}

Exprs Cuts::Pass(const Call& model, const std::string& name, Exprs outputs, const Record& record) {
  if (!is_cut() || model_ != &model.layer()) return outputs;
  const std::string path = prefix_ + name;
  for (Input& input : inputs_) {
    const auto [typed, index] = NameAndIndex(input.spec.name);
    if (!Means(typed, path)) continue;
    if (index ? *index >= outputs.size() : outputs.size() != 1) {
      UsageError("layer ", Quoted(path), " has ", Count(std::ssize(outputs), "output"), ". Name one as ",
                 Quoted(typed + ":0"));
    }
    ++input.use_count;
    Expr& output = outputs[index.value_or(0)];
    if (Provenance* provenance = input.value->graph()->provenance()) provenance->OnReplace(*output.value, *input.value);
    output = Replace(model, input, output, outputs.size() == 1 ? record : Record{});
  }
  Exprs& all = outputs_[path];
  all.insert(all.end(), outputs.begin(), outputs.end());
  return outputs;
}

Expr Cuts::Replace(const Call& model, const Input& input, const Expr& original, const Record& record) {
  const std::string name = Quoted(input.spec.name);
  Trace& trace = model.trace();
  PartialShape shape = input.spec.shape;
  if (!shape && record.shape.is_list() && !record.shape.Item(0).is_list()) shape = record.shape.IntList();
  if (original.storage == Storage::kRagged) Refuse(name, " is ragged, which is not supported as an input");
  DType dtype = original.dtype();
  if (trace.cuts.IsRefused(original)) {
    if (!shape)
      UsageError("the shape of ", name, " is not stored. Give it as --inputs ", Quoted(input.spec.name + "[-1,...]"));
    if (record.dtype.is_string()) {
      dtype = record.dtype.Type();
    } else {
      trace.diagnostics.Note(absl::StrCat("the type of ", name, " is not stored, so that input is ", dtype));
    }
    if (std::ranges::any_of(trace.masks, [](const auto& entry) { return bool(entry.second); })) {
      trace.diagnostics.Warn(absl::StrCat("the model has masks, and the input ", name, " gets none"));
    }
  } else if (!shape) {
    shape = Ints(static_cast<size_t>(original.rank), -1);
    if (original.rank > 1) shape->back() = original.width;
  } else if (std::ssize(*shape) != original.rank) {
    UsageError("--inputs gives ", name, " rank ", shape->size(), ", not ", original.rank);
  }
  if (std::ranges::any_of(*shape, [](int64_t size) { return size < -1; })) {
    Unreadable(name, " has the shape ", ToString(*shape));
  }
  input.value->set_type({dtype, FromPartialShape(shape)});
  const Expr x = {&trace.cursor, input.value, std::ssize(*shape), shape->empty() ? -1 : shape->back()};
  return model.SetMask(x, model.MaskOf(original));
}

bool Cuts::Means(const std::string& name, const std::string& path) const {
  return path == name || (!outermost_names_.contains(name) && path.ends_with("/" + name));
}

const std::string& Cuts::PathOf(const std::string& typed) const {
  const std::string name = NameAndIndex(typed).first;
  std::vector<std::string> meant;
  std::vector<std::string> names;
  for (const auto& [path, outputs] : outputs_) {
    if (Means(name, path)) meant.push_back(path);
    // As far as the typed name goes: a bare name is compared with bare names.
    names.push_back(name.find('/') == std::string::npos ? path.substr(path.rfind('/') + 1) : path);
  }
  if (meant.size() == 1) return outputs_.find(meant[0])->first;
  if (!meant.empty()) UsageError("several layers are called ", Quoted(name), ": ", QuotedList(meant));
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  UsageError("the model has no layer called ", Quoted(typed), ". The nearest are ",
             QuotedList(NearestNames(name, names)));
}

void Cuts::CheckInputs() const {
  for (const Input& input : inputs_) {
    const std::string& path = PathOf(input.spec.name);
    if (input.use_count > 1)
      UsageError("layer ", Quoted(path), " is called several times, so no one input can replace it");
  }
}

Exprs Cuts::OutputsOf(const std::string& typed) const {
  const Exprs& all = outputs_.at(PathOf(typed));
  const std::optional<size_t> index = NameAndIndex(typed).second;
  // ":0" is the layer itself.
  if (index.value_or(0) == 0 || IsRefused(all[0])) return all;
  if (*index >= all.size()) UsageError(Quoted(typed), " names a layer with ", Count(std::ssize(all), "output"));
  return {all[*index]};
}

void Cuts::CheckNeededLayers(const Graph& graph) const {
  for (const Node* node : graph.Nodes()) {
    if (node->op() == kStandIn) throw Error(refusals_.at(node->output(0)));
  }
}

}  // namespace tf2onnx::keras
