#include "import/tflite/importer.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "import/graph_proto.h"
#include "import/signature.h"
#include "import/tflite/builtins.h"
#include "import/tflite/custom_ops.h"
#include "import/tflite/identical.h"
#include "import/tflite/model.h"
#include "import/tflite/node_writer.h"
#include "import/tflite/subgraph.h"
#include "tf/op_def.h"

namespace tf2onnx {
namespace {

using tflite::Model;
using tflite::Signature;
using tflite::Subgraph;
// Tensors, each with the name that the ONNX model gives it.
using Named = std::vector<std::pair<std::string, int64_t>>;

std::vector<std::string> KeysOf(const Model& model) {
  std::vector<std::string> keys;
  keys.reserve(model.signatures.size());
  for (const Signature& signature : model.signatures) keys.push_back(signature.key);
  return keys;
}

// The one that the user names, else serving_default, else the first subgraph.
Signature ChooseSignature(const Model& model, const ImportOptions& options, Diagnostics& diagnostics) {
  const std::vector<Signature>& all = model.signatures;
  const std::string wanted = options.signature.value_or("serving_default");
  auto chosen = std::ranges::find(all, wanted, &Signature::key);
  if (chosen == all.end() && options.signature && !(all.empty() && wanted == "serving_default")) {
    UsageError("the model has no signature ", Quoted(wanted), "; it has ",
               all.empty() ? "none" : QuotedList(KeysOf(model)));
  }
  if (chosen == all.end()) chosen = std::ranges::find(all, size_t{0}, &Signature::subgraph);
  if (chosen == all.end()) return {};
  if (all.size() > 1 && !options.signature) {
    diagnostics.Note(absl::StrCat("converting signature ", Quoted(chosen->key), "; --signature_def chooses among ",
                                  QuotedList(KeysOf(model))));
  }
  return *chosen;
}

// Messages name nodes, which are called after the tensor that they help to compute: "y", then "y_1" and so on.
std::optional<int64_t> TensorOfNode(const ModelFile& file, const ImportOptions& options, size_t subgraph_index,
                                    const std::string& typed) {
  tflite::Context context(tflite::ReadModel(file.contents), options);
  const Subgraph& subgraph = context.model.subgraphs[subgraph_index];
  const std::string_view name = NodeNameOf(typed);
  const tflite::MainGraph main = tflite::TranslateMain(context, subgraph, subgraph.inputs, subgraph.outputs);
  if (TensorName(name) != TensorName(typed) || std::ranges::count(main.nodes, name, &tf::NodeDef::name) == 0) return {};
  for (const std::string_view stem : {name, name.substr(0, name.rfind('_'))}) {
    for (int64_t index = 0; index < std::ssize(subgraph.tensors); ++index) {
      if (tflite::StemOfNodes(subgraph.tensors[index].name, index) == stem) return index;
    }
  }
  return std::nullopt;
}

// The user may type a tensor's name or a signature's key.
std::optional<int64_t> FindTensor(const Subgraph& subgraph, const Ints& declared, const Named& keys,
                                  const std::string& typed) {
  const Ints candidates = Concatenated(declared, Iota(0, std::ssize(subgraph.tensors)));
  for (const auto& [key, index] : keys) {
    if (key == typed) return index;
  }
  for (const int64_t index : candidates) {
    if (subgraph.tensors[index].name == typed) return index;
  }
  for (const int64_t index : candidates) {
    if (TensorName(subgraph.tensors[index].name) == TensorName(typed)) return index;
  }
  return std::nullopt;
}

[[noreturn]] void RejectUnknown(const Subgraph& subgraph, const Named& keys, const std::string& typed) {
  std::vector<std::string> names;
  for (const tflite::TensorInfo& tensor : subgraph.tensors) names.push_back(tensor.name);
  for (const auto& [key, index] : keys) names.push_back(key);
  const std::vector<std::string> nearest = NearestNames(typed, names, 3);
  UsageError("the model has no tensor called ", Quoted(typed),
             nearest.empty() ? "" : "; nearest names: ", QuotedList(nearest));
}

// Adds the tensors that `named` lacks, under their own names. Those may be empty or repeated.
void AddDeclared(const Subgraph& subgraph, const Ints& declared, Named& named) {
  std::set<std::string> names;
  std::set<int64_t> indices;
  for (const auto& [name, index] : named) {
    names.insert(name);
    indices.insert(index);
  }
  for (const int64_t index : declared) {
    if (!indices.insert(index).second) continue;
    std::string name = subgraph.tensors[index].name;
    while (name.empty() || !names.insert(name).second) absl::StrAppend(&name, name.empty() ? "tensor_" : "_", index);
    named.emplace_back(name, index);
  }
}

Ints IndicesOf(const Named& named) {
  Ints indices;
  for (const auto& [name, index] : named) indices.push_back(index);
  return indices;
}

std::vector<Endpoint> EndpointsOf(const Named& named, const std::vector<std::string>& tensors) {
  std::vector<Endpoint> endpoints;
  for (size_t i = 0; i < named.size(); ++i) endpoints.push_back({named[i].first, tensors[i], named[i].first});
  return endpoints;
}

std::vector<Port> PortsOf(const Subgraph& subgraph, const Ints& declared) {
  Named named;
  AddDeclared(subgraph, declared, named);
  std::vector<Port> ports;
  for (const auto& [name, index] : named)
    ports.push_back({name, subgraph.tensors[index].dtype, subgraph.tensors[index].shape});
  return ports;
}

std::unique_ptr<Graph> Import(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  tflite::Context context(tflite::ReadModel(file.contents), options);
  const Signature signature = ChooseSignature(context.model, options, diagnostics);
  const Subgraph& subgraph = context.model.subgraphs[signature.subgraph];

  const auto find = [&](const Ints& declared, const Named& keys, const std::string& typed) {
    std::optional<int64_t> index = FindTensor(subgraph, declared, keys, typed);
    if (!index) index = TensorOfNode(file, options, signature.subgraph, typed);
    if (!index) RejectUnknown(subgraph, keys, typed);
    return *index;
  };

  Named inputs;
  for (const InputSpec& input : options.inputs) {
    inputs.emplace_back(input.name, find(subgraph.inputs, signature.inputs, input.name));
  }
  AddDeclared(subgraph, subgraph.inputs, inputs);
  Named outputs;
  for (const std::string& name : options.outputs) {
    outputs.emplace_back(name, find(subgraph.outputs, signature.outputs, name));
  }
  if (outputs.empty()) AddDeclared(subgraph, subgraph.outputs, outputs);
  if (outputs.empty()) UsageError("the model declares no outputs: name them with --outputs");

  tflite::MainGraph main = tflite::TranslateMain(context, subgraph, IndicesOf(inputs), IndicesOf(outputs));
  if (main.resets_state) {
    diagnostics.Note("recurrent state starts from zero in each run; --state-as-io carries it over, as TFLite does");
  }
  std::map<std::string, std::optional<tf::FunctionDef>, std::less<>> functions;
  tf::Program program;
  program.graph.nodes = std::move(main.nodes);
  program.graph.producer_version = tf::kKnownProducerVersion;  // An empty shape is a scalar's.
  program.graph.find_function = [&](std::string_view name) -> const tf::FunctionDef* {
    auto found = functions.find(name);
    if (found == functions.end()) found = functions.emplace(name, tflite::TranslateFunction(context, name)).first;
    const std::optional<tf::FunctionDef>& function = found->second;
    return function ? &*function : nullptr;
  };
  program.init_ops = std::move(main.init_ops);
  program.identify_tensor = [&](SourceTensor& tensor) {
    const auto found = context.results.find({tensor.node->function, tensor.node->name, tensor.output});
    if (found == context.results.end()) return false;
    const size_t depth = tensor.depth;
    tensor = found->second;
    tensor.depth = depth;
    return true;
  };
  return NormalizeWithSignature(
      std::move(program), {EndpointsOf(inputs, main.inputs), EndpointsOf(outputs, main.outputs)}, options, diagnostics);
}

}  // namespace

std::unique_ptr<Graph> ImportTfLite(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  return Reading(file.path(), [&] { return Import(file, options, diagnostics); });
}

Interface TfLiteInterface(const ModelFile& file, const ImportOptions& options) {
  const Model model = Reading(file.path(), [&] { return tflite::ReadModel(file.contents); });
  Diagnostics repeated_on_import;
  const Subgraph& main = model.subgraphs[ChooseSignature(model, options, repeated_on_import).subgraph];
  Interface found = {PortsOf(main, main.inputs), PortsOf(main, main.outputs)};
  std::set<const char*> buffers;  // Tensors may share one.
  for (const Subgraph& subgraph : model.subgraphs) {
    for (const tflite::TensorInfo& tensor : subgraph.tensors) {
      if (buffers.insert(tensor.data.data()).second) found.weight_bytes += tensor.data.size();
    }
  }
  return found;
}

std::vector<EntryPoint> TfLiteSignatures(const ModelFile& file) {
  const Model model = Reading(file.path(), [&] { return tflite::ReadModel(file.contents); });
  std::vector<EntryPoint> found;
  for (const Signature& signature : model.signatures) {
    EntryPoint entry_point = {.signature = signature.key};
    for (size_t i = 0; i < found.size() && !entry_point.same_as; ++i) {
      if (!found[i].same_as && tflite::AreIdentical(model, model.signatures[i], signature)) {
        entry_point.same_as = found[i].signature;
      }
    }
    found.push_back(std::move(entry_point));
  }
  return found;
}

std::map<std::string, int64_t> TfLiteOperatorCounts(const ModelFile& file) {
  const tflite::Model model = Reading(file.path(), [&] { return tflite::ReadModel(file.contents); });
  std::map<std::string, int64_t> counts;
  for (const Subgraph& subgraph : model.subgraphs) {
    for (const tflite::Operator& op : subgraph.operators) ++counts[op.name];
  }
  return counts;
}

std::vector<std::string_view> SupportedTfLiteOps() {
  std::vector<std::string_view> names = tflite::SupportedBuiltins();
  for (const std::string_view name : tflite::SupportedCustomOps()) names.push_back(name);
  return names;
}

}  // namespace tf2onnx
