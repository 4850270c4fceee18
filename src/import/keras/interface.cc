// What a Keras file declares, read without the registry of layers, so that an unknown one is no obstacle.

#include <algorithm>
#include <map>

#include "import/json.h"
#include "import/keras/importer.h"
#include "import/keras/keras1.h"
#include "import/keras/models.h"
#include "import/keras/weights.h"
#include "import/sniff.h"
#include "import/tfjs_weights.h"

namespace tf2onnx {
namespace keras {
namespace {

std::string NameIn(const Config& entry) { return entry["name"].Or(entry["config"]["name"]).String(""); }

// Before Keras 2.2, the configuration of a Sequential model is the list itself.
std::vector<Config> LayersOf(const Config& model) {
  return model["config"].is_list() ? model["config"].Items() : model["config"]["layers"].Items();
}

// A list of shapes, or a dictionary, stands for several inputs.
PartialShape ShapeIn(const Config& shape) {
  if (!shape.is_list() || shape.Item(0).is_list() || shape.Item(0).is_object()) return std::nullopt;
  return shape.IntList();
}

Port InputPort(const Config& layer, const std::string& name) {
  const Config config = layer["config"];
  const DType dtype =
      DTypeNamed(config["dtype"].is_string() ? config["dtype"].String() : "float32").value_or(DType::kInvalid);
  return {name, dtype, ShapeIn(config["batch_shape"].Or(config["batch_input_shape"]))};
}

Interface FunctionalInterface(const Config& model) {
  std::map<std::string, Config> layers;
  for (const Config& layer : LayersOf(model)) layers.emplace(NameIn(layer), layer);
  Interface found;
  for (const std::string& name : LayersNamedIn(model["config"]["input_layers"])) {
    found.inputs.push_back(InputPort(layers[name], name));
  }
  std::map<std::string, int> counts;
  for (const std::string& name : LayersNamedIn(model["config"]["output_layers"])) {
    if (const int earlier = counts[name]++; earlier > 0) {
      found.outputs.push_back({absl::StrCat(name, "_", earlier)});
    } else {
      found.outputs.push_back({.name = name, .previous_layers = LayersNamedIn(layers[name]["inbound_nodes"])});
    }
  }
  return found;
}

Interface PortsOf(const Config& model) {
  if (model["config"].Has("output_layers")) return FunctionalInterface(model);
  const Config built = model["config"]["build_input_shape"].Or(model["build_config"]["input_shape"]);
  const std::vector<Config> layers = LayersOf(model);
  if (layers.empty()) {
    // A subclassed model records only the shapes that it was built with.
    if (const PartialShape shape = ShapeIn(built)) return {{{.name = "input", .shape = shape}}};
    Interface found;
    for (const Config& shape : built.Items()) {
      const std::string name = built.is_list() ? absl::StrCat("input_", found.inputs.size()) : std::string(shape.key());
      found.inputs.push_back({.name = name, .shape = ShapeIn(shape)});
    }
    return found;
  }
  const bool has_input_layer = layers[0]["class_name"].Is("InputLayer");
  Port input = InputPort(layers[0], NameIn(layers[0]) + (has_input_layer ? "" : "_input"));
  if (!input.shape) input.shape = ShapeIn(built);
  Port output = {NameIn(layers.back())};
  if (layers.size() > 1) output.previous_layers = {NameIn(layers[layers.size() - 2])};
  return {{input}, {output}};
}

uint64_t WeightBytesIn(const Hdf5File& file) {
  uint64_t bytes = 0;
  for (const std::string& path : file.Paths()) {
    if (IsStoredTrainingState(path)) continue;
    try {
      bytes += file.Dataset(path).byte_size();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a group, or a dataset that holds no numbers.
    }
  }
  return bytes;
}

uint64_t WeightBytesInArchive(const Folder& archive) {
  if (archive.HasFile("model.weights.h5")) return WeightBytesIn(Hdf5File(archive.Read("model.weights.h5")));
  if (archive.HasFile("model.weights.npz")) return archive.Read("model.weights.npz").size();
  if (!archive.HasFile("model.weights.json")) return 0;
  const auto shards = ParsePythonJson(archive.Read("model.weights.json").view());
  return static_cast<uint64_t>(std::clamp(Config(*shards)["metadata"]["total_size"].Float(0), 0.0, 1e18));
}

Interface Hdf5Interface(const Hdf5File& file) {
  Interface found;
  if (const std::vector<std::string> text = file.Strings("", "model_config"); !text.empty()) {
    std::shared_ptr<const Json> json = ParsePythonJson(text[0]);
    const std::vector<std::string> release = file.Strings("", "keras_version");
    if (!release.empty() && release[0].starts_with("1.")) json = UpgradeKeras1(*json, release[0]);
    found = PortsOf(Config(*json));
  }
  found.weight_bytes = WeightBytesIn(file);
  return found;
}

Interface JsonInterface(const ModelFile& file) {
  const auto json = ParsePythonJson(WithoutByteOrderMark(file.contents.view()));
  const Config topology = Config(*json)["modelTopology"];
  Interface found = PortsOf(topology["model_config"].Or(topology).Or(Config(*json)));
  found.weight_bytes =
      topology.is_null() ? WeightBytesInArchive(file.folder) : TfJsWeightBytes(Member(*json, "weightsManifest"));
  return found;
}

}  // namespace
}  // namespace keras

Interface KerasInterface(const ModelFile& file) {
  return ReadingJson(file.path(), [&] {
    if (Sniff(file.contents.view()) == FileKind::kJson) return keras::JsonInterface(file);
    return keras::Hdf5Interface(keras::Hdf5File(file.contents));
  });
}

}  // namespace tf2onnx
