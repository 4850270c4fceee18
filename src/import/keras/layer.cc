#include "import/keras/layer.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::keras {
namespace {

// An .h5 file names no modules, so there only its name tells a layer of Keras's from a custom one.
bool IsUnsupportedBuiltin(std::string_view name) {
  return name == "Hashing" || name == "HashedCrossing" || name == "ContrastLimitedAdaptiveHistogramEqualization" ||
         name == "MaxNumBoundingBoxes" || name == "DenseFeatures" || name == "RandomFourierFeatures" || name == "Merge";
}

}  // namespace

LayerClass& LayerClass::Weights(std::vector<Weight> list) {
  weights = std::move(list);
  return *this;
}

LayerClass& LayerClass::Declares(Declare function) {
  declare = std::move(function);
  return *this;
}

LayerClass& LayerClass::KeepsMask(int since) {
  keeps_mask_since = since;
  return *this;
}

LayerClass& LayerClass::AnyFloat() {
  casts_inputs = false;
  return *this;
}

const LayerRegistry& LayerRegistry::Builtin() {
  static const LayerRegistry kRegistry = [] {
    LayerRegistry registry;
    RegisterActivationLayers(registry);
    RegisterAttentionLayers(registry);
    RegisterAudioLayers(registry);
    RegisterConvolutionLayers(registry);
    RegisterCoreLayers(registry);
    RegisterGraphOpLayer(registry);
    RegisterLookupLayers(registry);
    RegisterMathOperations(registry);
    RegisterModels(registry);
    RegisterNetworkOperations(registry);
    RegisterPreprocessingLayers(registry);
    RegisterRecurrentLayers(registry);
    RegisterShapeOperations(registry);
    return registry;
  }();
  return kRegistry;
}

LayerClass& LayerRegistry::Add(std::string_view names, Builder builder) {
  const auto type = std::make_shared<LayerClass>(LayerClass{std::move(builder.build)});
  for (const std::string_view name : absl::StrSplit(names, ' ')) {
    if (!classes_.emplace(name, type).second) Bug("the Keras layer ", name, " is registered twice");
  }
  return *type;
}

const LayerClass* LayerRegistry::Find(std::string_view name) const {
  const auto found = classes_.find(name);
  return found == classes_.end() ? nullptr : found->second.get();
}

std::vector<std::string> LayerRegistry::Names() const {
  std::vector<std::string> names;
  names.reserve(classes_.size());
  for (const auto& [name, type] : classes_) names.push_back(name);
  return names;
}

bool IsBuiltinModule(const Config& module) {
  const std::string path = module.String("keras");
  const std::string package = path.substr(0, path.find('.'));
  return (package == "keras" || package == "tf_keras" || package == "tensorflow") &&
         path.find(".applications") == std::string::npos;
}

LayerPtr LayerReader::ReadModel(const Config& entry) {
  LayerPtr model = Read(entry, false);
  if (code_.empty() && unsupported_.empty()) {
    if (!model->is_model()) Refuse("it holds a single ", Quoted(model->class_name), " layer, and no model");
    return model;
  }
  std::string message;
  if (!code_.empty()) {
    absl::StrAppend(&message,
                    "these are Lambda layers, custom layers or subclassed models, whose Python code is never ",
                    "run: ", absl::StrJoin(code_, ", "), ". ");
  }
  if (!unsupported_.empty()) {
    absl::StrAppend(&message, "these layers are not supported: ", absl::StrJoin(unsupported_, ", "), ". ");
  }
  Refuse(message, kExportAdvice);
}

void LayerReader::AddChild(Layer& parent, std::string attribute, const Config& entry, bool is_copy) {
  parent.children.push_back({std::move(attribute), Read(entry, is_copy)});
}

const LayerClass* LayerReader::ClassOf(const Layer& layer) {
  const LayerRegistry& registry = LayerRegistry::Builtin();
  const Config module = layer.entry["module"];
  const std::string as_operation = "keras.ops." + layer.class_name;
  std::string key = layer.class_name;
  if (key == "TFOpLambda") {
    key = "tf." + layer.config["function"].String();
  } else if (module.is_null() ? version_.is_keras3() && !layer.config.Has("trainable") && registry.Find(as_operation)
                              : module.String().starts_with("keras.src.ops") ||
                                    module.String().starts_with("keras.src.activations")) {
    key = as_operation;  // An .h5 file names no modules, but only layers can be trainable.
  }
  const bool is_builtin = IsBuiltinModule(module) && layer.class_name.find('.') == std::string::npos;
  if (const LayerClass* type = is_builtin ? registry.Find(key) : nullptr) return type;

  const bool is_code =
      !is_builtin || key == "Lambda" || (module.is_null() && key == layer.class_name && !IsUnsupportedBuiltin(key));
  (is_code ? code_ : unsupported_).push_back(absl::StrCat(Quoted(layer.name), " (", Printable(key.substr(0, 99)), ")"));
  return nullptr;
}

LayerPtr LayerReader::Read(const Config& entry, bool is_copy) {
  const Config id = is_copy ? Config() : entry["shared_object_id"];
  if (id.is_integer() && shared_.contains(id.Int())) return shared_[id.Int()];

  auto layer = std::make_shared<Layer>();
  layer->entry = entry;
  layer->config = entry["config"];
  layer->class_name = entry["class_name"].String();
  layer->name = entry["name"].Or(layer->config["name"]).String(layer->class_name);
  layer->type = ClassOf(*layer);
  if (layer->type == nullptr) return layer;

  for (const Weight& weight : layer->type->weights) {
    if (weight.flag.empty() || layer->config[weight.flag].Bool(true)) layer->weights.push_back(weight);
  }
  if (layer->type->declare) layer->type->declare(*layer, *this);
  // A layer may serve as another's activation.
  if (const Config activation = layer->config["activation"];
      activation.is_object() && !activation["class_name"].Is("function")) {
    AddChild(*layer, "activation", activation);
  }
  if (id.is_integer()) shared_[id.Int()] = layer;
  return layer;
}

}  // namespace tf2onnx::keras
