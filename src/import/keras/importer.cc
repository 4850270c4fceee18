#include "import/keras/importer.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <utility>

#include "import/json.h"
#include "import/keras/call.h"
#include "import/keras/keras1.h"
#include "import/keras/models.h"
#include "import/keras/reader.h"
#include "import/keras/weights.h"
#include "import/sniff.h"
#include "import/tfjs_weights.h"

namespace tf2onnx {
namespace keras {
namespace {

struct LoadedModel {
  std::shared_ptr<const Json> json{};  // The layers are views of it.
  Version version{};
  LayerPtr root{};
};

// "2.2.4-tf", "3.15.1", "tfjs-layers 4.22.0"
Version VersionOf(const std::string& text, const std::string& backend) {
  if (text.starts_with("tfjs-layers")) return {.is_standalone = true, .is_tfjs = true};
  const std::vector<std::string> parts = absl::StrSplit(text, '.');
  Version version;
  if (parts.size() < 2 || !absl::SimpleAtoi(parts[0], &version.major) || !absl::SimpleAtoi(parts[1], &version.minor)) {
    Unreadable("it does not say which version of Keras wrote it");
  }
  if (version.major < 1 || version.major > 3) Refuse("it is from Keras ", Quoted(text), ", and not Keras 1, 2 or 3");
  if (version.major == 1) return {.is_standalone = true, .is_keras1 = true};
  version.is_standalone = version.major == 2 && version.minor < 4 && !text.ends_with("-tf");
  version.is_theano = backend == "theano";
  version.names_other_backend = !backend.empty() && backend != "tensorflow";
  return version;
}

// With --inputs or --outputs, a layer that is not accepted may turn out not to be needed.
LayerPtr ReadLayers(const Config& config, const Version& version, const ImportOptions& options) {
  return LayerReader(version, !options.inputs.empty() || !options.outputs.empty()).ReadModel(config);
}

LoadedModel LoadHdf5(const Bytes& contents, const ImportOptions& options) {
  const Hdf5File file(contents);
  const auto attribute = [&](const std::string& name) {
    std::vector<std::string> values = file.Strings("", name);
    if (values.empty() && file.Has("model_weights")) values = file.Strings("model_weights", name);
    return values.empty() ? std::string() : values[0];
  };
  const std::string config = attribute("model_config");
  if (config.empty()) {
    if (attribute("keras_version").empty() && attribute("layer_names").empty() && !file.Has("vars")) {
      Unreadable("it is an HDF5 file, but not a Keras model");
    }
    Unreadable(
        "it holds only weights, and not the model's architecture. In Python, build the model, call "
        "model.load_weights(...) and then tf2onnx_cpp.from_keras(model)");
  }
  LoadedModel model = {ParsePythonJson(config), VersionOf(attribute("keras_version"), attribute("backend"))};
  if (model.version.is_keras1) {
    model.json = UpgradeKeras1(*model.json, attribute("keras_version"));
    model.version.is_theano = model.version.names_other_backend = IsFromTheano(file);
  }
  model.root = ReadLayers(Config(*model.json), model.version, options);
  if (model.version.is_keras1) {
    BindKeras1Weights(*model.root, file);
  } else {
    BindLegacyWeights(*model.root, model.version, file);
  }
  return model;
}

LoadedModel LoadArchive(LoadedModel model, const Folder& folder, const ImportOptions& options) {
  if (!folder.HasFile("metadata.json")) {
    Unreadable("it is JSON with no weights. Convert the whole model, as model.save(\"model.keras\") writes it");
  }
  const auto metadata = ParsePythonJson(folder.Read("metadata.json").view());
  model.version = VersionOf(Config(*metadata)["keras_version"].String(""), "");
  model.root = ReadLayers(Config(*model.json), model.version, options);
  if (folder.HasFile("model.weights.npz") || folder.HasFile("model.weights.json")) {
    Refuse("its weights are sharded or in NumPy's format. ", kPythonAdvice);
  }
  BindArchiveWeights(*model.root, model.version, Hdf5File(folder.Read("model.weights.h5")), folder);
  return model;
}

// The Python converter nests the configuration in "model_config", and TF.js itself does not.
void ReadTopology(LoadedModel& model, const Config& topology, const ImportOptions& options) {
  model.version = VersionOf(topology["keras_version"].String(""), topology["backend"].String(""));
  model.root = ReadLayers(topology["model_config"].Or(topology), model.version, options);
}

// Without those of the optimizer, which TF.js can save among the model's.
std::map<std::string, Tensor> ReadLayerWeights(const Json& manifest, const Folder& folder) {
  std::map<std::string, Tensor> weights = ReadTfJsWeights(manifest, folder);
  std::set<std::string> names;
  for (const Config& group : Config(manifest).Items()) {
    for (const Config& entry : group["weights"].Items()) {
      const std::string name = entry["name"].String();
      if (!names.insert(name).second) Refuse("it stores two weights that are called ", Quoted(name));
      if (entry["group"].Is("optimizer")) weights.erase(name);
    }
  }
  return weights;
}

LoadedModel Load(const ModelFile& file, const ImportOptions& options) {
  if (Sniff(file.contents.view()) != FileKind::kJson) return LoadHdf5(file.contents, options);
  LoadedModel model = {ParsePythonJson(WithoutByteOrderMark(file.contents.view()))};
  const Config topology = Config(*model.json)["modelTopology"];
  if (topology.is_null()) return LoadArchive(std::move(model), file.folder, options);
  ReadTopology(model, topology, options);
  BindNamedWeights(*model.root, model.version, ReadLayerWeights(Member(*model.json, "weightsManifest"), file.folder));
  return model;
}

// The model's own inputs. `inner` gets those of --inputs that are none of them.
std::vector<ModelInput> ChooseInputs(const Layer& model, const ImportOptions& options, std::vector<InputSpec>& inner) {
  std::vector<ModelInput> inputs = InputsOf(model);
  std::vector<std::string> names;
  for (const ModelInput& input : inputs) names.push_back(input.name);
  for (const InputSpec& spec : options.inputs) {
    const auto found = std::ranges::find_if(names, [&](const std::string& name) { return Names(spec.name, name); });
    if (found == names.end()) {
      inner.push_back(spec);
      continue;
    }
    ModelInput& input = inputs[found - names.begin()];
    input.name = spec.name;
    if (!spec.shape) continue;
    if (input.shape && input.shape->size() != spec.shape->size()) {
      UsageError("--inputs gives ", Quoted(spec.name), " rank ", spec.shape->size(), ", not ", input.shape->size());
    }
    input.shape = spec.shape;
  }
  for (const ModelInput& input : inputs) {
    if (!input.shape && !inner.empty()) {
      UsageError("the model has no input called ", Quoted(inner[0].name), ". Its inputs are ", QuotedList(names));
    }
    if (!input.shape)
      Refuse("the shape of its input is not stored. Give it as --inputs ", Quoted(input.name + "[-1,...]"));
    if (std::ranges::any_of(*input.shape, [](int64_t size) { return size < -1; })) {
      Unreadable("input ", Quoted(input.name), " has the shape ", ToString(*input.shape));
    }
  }
  return inputs;
}

NamedOutputs ChooseOutputs(const NamedOutputs& declared, const Trace& trace, const ImportOptions& options) {
  if (options.outputs.empty()) return declared;
  NamedOutputs chosen;
  for (const std::string& typed : options.outputs) {
    const auto is_named = [&](const auto& entry) { return Names(typed, entry.first); };
    if (const auto output = std::ranges::find_if(declared, is_named); output != declared.end()) {
      chosen.emplace_back(typed, output->second);
    } else {
      for (const Expr& tensor : trace.cuts.OutputsOf(typed)) chosen.emplace_back(typed, tensor);
    }
  }
  return chosen;
}

// A layer's further outputs become "name_1", "name_2" and so on, skipping the names of other outputs.
NamedOutputs WithDistinctNames(NamedOutputs outputs, const Graph& graph) {
  std::set<std::string> taken;
  std::map<std::string, int> suffixes;
  for (const Value* input : graph.inputs()) taken.insert(input->name());
  std::vector<std::string*> repeated;
  for (auto& [name, tensor] : outputs) {
    if (!taken.insert(name).second) repeated.push_back(&name);
  }
  for (std::string* name : repeated) {
    const std::string stem = *name;
    while (!taken.insert(*name).second) *name = absl::StrCat(stem, "_", ++suffixes[stem]);
  }
  return outputs;
}

// tf::Prune would take a keras.Scan node for a branch.
void EraseUnused(Graph& graph) {
  const std::vector<Node*> nodes = graph.Nodes();
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!nodes[i]->HasUses()) graph.Erase(nodes[i]);
  }
}

std::unique_ptr<Graph> Build(const LoadedModel& model, const ImportOptions& options, Diagnostics& diagnostics) {
  auto graph = std::make_unique<Graph>(Dialect::kTensorFlow);
  if (options.tracks_provenance) graph->TrackProvenance();
  std::vector<InputSpec> inner;
  const std::vector<ModelInput> own = ChooseInputs(*model.root, options, inner);
  // Where --inputs cuts the model, it also gives the order.
  std::map<std::string, Value*> values_by_name;
  for (const InputSpec& spec : inner.empty() ? inner : options.inputs) {
    values_by_name[spec.name] = graph->AddInput({DType::kFloat32}, spec.name);
  }
  Trace trace = {
      model.version, diagnostics, {graph.get()}, States(options), Cuts(*model.root, !options.outputs.empty())};
  for (const InputSpec& spec : inner) trace.cuts.AddInput(spec, values_by_name[spec.name]);
  Exprs inputs;
  for (const ModelInput& input : own) {
    Value*& value = values_by_name[input.name];
    if (value == nullptr) value = graph->AddInput({}, input.name);
    value->set_type({input.dtype, FromPartialShape(input.shape)});
    inputs.push_back({&trace.cursor, value, value->rank(), input.shape->empty() ? -1 : input.shape->back()});
  }
  const size_t first_state = graph->inputs().size();
  const Exprs results = Call(trace, *model.root, {.items = {Argument::Of(inputs)}}).Run();
  trace.cuts.CheckInputs();

  const std::vector<std::string> layers = OutputLayersOf(*model.root);
  NamedOutputs outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs.emplace_back(layers[std::min(i, layers.size() - 1)], results[i]);
  outputs = ChooseOutputs(WithDistinctNames(outputs, *graph), trace, options);
  const NamedOutputs states = trace.states.Outputs(outputs, diagnostics);
  for (const auto& [name, value] : states) {
    if (std::ranges::count(outputs, name, &NamedOutputs::value_type::first) > 0) {
      Refuse("output ", Quoted(name), " has the name that a layer's state needs; rename it, or add --reset-state");
    }
  }
  outputs.insert(outputs.end(), states.begin(), states.end());

  Values values;
  std::vector<std::string> names;
  for (const auto& [name, tensor] : WithDistinctNames(outputs, *graph)) {
    if (tensor.storage != Storage::kDense)
      Refuse("output ", Quoted(name), " is sparse or ragged, which is not supported");
    names.push_back(name);
    values.push_back(tensor.value);
  }
  graph->SetOutputs(values);
  graph->set_output_names(names);
  EraseUnused(*graph);
  trace.cuts.CheckNeededLayers(*graph);
  for (size_t i = graph->inputs().size(); i-- > 0;) {
    if ((i >= first_state || trace.cuts.is_cut()) && graph->inputs()[i]->uses().empty()) graph->RemoveInput(i);
  }
  if (!trace.assumed_modules.empty()) {
    diagnostics.Note(
        absl::StrCat("the file does not hold the globals of its Lambda layers, so these have their usual ",
                     "meaning: ", QuotedList({trace.assumed_modules.begin(), trace.assumed_modules.end()})));
  }
  return graph;
}

void BindZeros(Layer& model) {
  std::set<const Layer*> visited;
  for (std::vector<Layer*> pending = {&model}; !pending.empty();) {
    Layer& layer = *pending.back();
    pending.pop_back();
    if (!visited.insert(&layer).second) continue;
    for (Weight& weight : layer.weights) {
      const Ints dims = weight.name.ends_with("kernel") || weight.name == "embeddings" ? Ints{12, 12} : Ints{12};
      weight.value = Tensor::Splat(Tensor::Scalar(DType::kFloat32, 0), dims);
    }
    for (const Layer::Child& child : layer.children) pending.push_back(child.layer.get());
  }
}

}  // namespace
}  // namespace keras

std::unique_ptr<Graph> ImportKeras(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  return ReadingJson(file.path(), [&] { return keras::Build(keras::Load(file, options), options, diagnostics); });
}

std::unique_ptr<Graph> ImportKerasConfig(std::string_view json, Diagnostics& diagnostics) {
  return ReadingJson("configuration", [&] {
    keras::LoadedModel model = {keras::ParsePythonJson(json)};
    const keras::Config config(*model.json);
    if (config.Has("modelTopology")) {
      keras::ReadTopology(model, config["modelTopology"], {});
    } else {
      const bool is_keras3 = config["module"].String("").starts_with("keras");
      model.version = {.major = is_keras3 ? 3 : 2, .minor = 15};
      model.root = keras::LayerReader(model.version).ReadModel(config);
    }
    keras::BindZeros(*model.root);
    return keras::Build(model, {}, diagnostics);
  });
}

std::vector<std::string> SupportedKerasLayers() { return keras::LayerRegistry::Builtin().Names(); }

}  // namespace tf2onnx
