// Sequential and Functional models, and the wrappers that apply another layer.

#include "import/keras/models.h"

#include <algorithm>
#include <utility>

#include "import/keras/call.h"

namespace tf2onnx::keras {
namespace {

// Output `tensor` of the `node`th call of a layer.
struct Reference {
  std::string layer;
  int64_t node;
  int64_t tensor;
  Config shape;  // Keras 3 records it.
};

bool IsKeras2Constant(const Config& config) { return config.Item(0).Is("_CONSTANT_VALUE"); }

std::optional<Reference> AsReference(const Config& config) {
  const Config parts = config["class_name"].Is("__keras_tensor__") ? config["config"]["keras_history"] : config;
  if (!parts.Item(0).is_string() || !parts.Item(1).is_integer() || !parts.Item(2).is_integer() ||
      IsKeras2Constant(parts)) {
    return std::nullopt;
  }
  return Reference{parts.Item(0).String(), parts.Item(1).Int(), parts.Item(2).Int(), config["config"]["shape"]};
}

// Keras 2 puts the keyword arguments after the three parts of each reference in the first argument.
void CollectReferences(const Config& config, std::vector<Reference>& references) {
  if (std::optional<Reference> reference = AsReference(config)) {
    references.push_back(*std::move(reference));
    if (config.size() > 3) CollectReferences(config.Item(3), references);
    return;
  }
  for (const Config& item : config.Items()) CollectReferences(item, references);
}

std::vector<Reference> ReferencesIn(const Config& config) {
  std::vector<Reference> references;
  CollectReferences(config, references);
  return references;
}

Config Keras2Keywords(Config node) {
  while (!AsReference(node) && !IsKeras2Constant(node) && node.size() > 0) {
    node = node.is_list() ? node.Item(0) : node.Items()[0];
  }
  return node.Item(3);
}

// Before Keras 2.2, the configuration of a Sequential model is the list itself.
Config LayerList(const Layer& model) { return model.config.is_list() ? model.config : model.config["layers"]; }

void DeclareLayers(Layer& model, LayerReader& reader) {
  if (!LayerList(model).is_list()) {
    Refuse("model ", Quoted(model.name), " is subclassed, and its Python code is never run. ", kExportAdvice);
  }
  for (const Config& entry : LayerList(model).Items()) reader.AddChild(model, "layers", entry);
}

ModelInput InputOf(const Layer& layer, std::string name) {
  const Config& config = layer.config;
  if (config["sparse"].Bool() || config["ragged"].Bool()) Refuse("input ", Quoted(name), " is sparse or ragged");
  const Config shape = config["batch_shape"].Or(config["batch_input_shape"]);
  ModelInput input = {std::move(name)};
  if (config["dtype"].is_string()) input.dtype = config["dtype"].Type();
  if (shape.is_list()) input.shape = shape.IntList();
  return input;
}

// A model casts its arguments to the types of its inputs, and adds or drops a last axis of 1.
Expr Conformed(const Call& call, Expr x, const Expr& mask, const ModelInput& input) {
  if (input.shape) {
    const int64_t rank = std::ssize(*input.shape);
    if (x.rank == rank + 1 && EndsInOne(x)) x = Squeeze(x, {-1});
    if (x.rank == rank - 1 && input.shape->back() == 1) x = ExpandDims(x, -1);
  }
  return call.SetMask(Cast(x, input.dtype), mask);
}

Exprs Sequential(Call& call) {
  Exprs tensors = call.inputs();
  if (call.Mask()) call.SetMask(tensors[0], call.Mask());
  const auto input_shape = [&](size_t i) { return LayerList(call.layer()).Item(i)["build_config"]["input_shape"]; };
  for (size_t i = 0; i < call.layer().children.size(); ++i) {
    const Layer& layer = call.child(i);
    if (layer.class_name == "InputLayer") {
      tensors[0] = Conformed(call, tensors[0], call.Mask(), InputOf(layer, layer.name));
    } else {
      Argument input = Argument::Of(tensors);
      input.shape = input_shape(i);
      tensors = call.Inner(layer, {.items = {std::move(input)}, .shape = input_shape(i + 1)}).Run();
    }
    if (call.is_outermost()) call.trace().layer_outputs[layer.name] = tensors;
  }
  return tensors;
}

class FunctionalRun {
 public:
  explicit FunctionalRun(Call& call) : call_(call) {
    const std::vector<Config> entries = LayerList(call.layer()).Items();
    for (size_t i = 0; i < entries.size(); ++i) {
      const std::string name = entries[i]["name"].String(call.child(i).name);
      const Layer& layer = call.child(i);
      Site site = {&layer, nodes_.size()};
      for (const Config& config : entries[i]["inbound_nodes"].Items()) {
        nodes_.push_back({name, &layer, config, ReferencesIn(config)});
      }
      if (layer.class_name == "InputLayer") nodes_.push_back({name, &layer, Config(), {}, State::kDone});
      site.count = static_cast<int64_t>(nodes_.size() - site.first);
      if (!sites_.emplace(name, site).second) Unreadable("two layers are called ", Quoted(name));
    }
  }

  Exprs Run() {
    std::vector<Reference> outputs = ReferencesIn(call_["output_layers"]);
    NumberCallsOfModels(outputs);
    const std::vector<Reference> inputs = ReferencesIn(call_["input_layers"]);
    const Exprs given = call_.inputs();
    if (given.size() != inputs.size()) Refuse("it takes ", inputs.size(), " inputs, but is given ", given.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      LayerNode& node = nodes_[IndexOf(inputs[i])];
      node.outputs = {Conformed(call_, given[i], call_.Mask(i), InputOf(*node.layer, node.name))};
      node.state = State::kDone;
    }
    for (const LayerNode& node : nodes_) {
      for (const Reference& need : node.needs) {
        if (call_.is_since(3, 2) && !call_.is_since(3, 3) && SiteOf(need).count > 1) {
          Refuse("layer ", Quoted(need.layer),
                 " is shared, and Keras 3.2 did not save which of its calls feeds which layer");
        }
        nodes_[IndexOf(need)].output_shape = need.shape;
      }
    }
    for (size_t i = 0; i < nodes_.size(); ++i) Evaluate(i);
    if (call_.is_outermost()) {
      for (const LayerNode& node : nodes_) {
        Exprs& all = call_.trace().layer_outputs[node.name];
        all.insert(all.end(), node.outputs.begin(), node.outputs.end());
      }
    }
    Exprs results;
    for (const Reference& output : outputs) results.push_back(TensorOf(output));
    return results;
  }

 private:
  enum class State : uint8_t { kWaiting, kStarted, kDone };
  struct LayerNode {
    std::string name;
    const Layer* layer;
    Config config;
    std::vector<Reference> needs;
    State state = State::kWaiting;
    Exprs outputs{};
    Config output_shape{};
  };
  struct Site {
    const Layer* layer;
    size_t first;
    int64_t count = 0;
    int64_t first_number = 0;
  };

  // Building a nested model may count as its call 0. Whether it does varies in Keras 2, but every call is read, so
  // the lowest number tells. Keras 3 counts it only in the list of outputs.
  void NumberCallsOfModels(std::vector<Reference>& outputs) {
    if (call_.is_keras3()) {
      for (Reference& output : outputs) {
        if (SiteOf(output).layer->class_name == "Functional" && output.node > 0) --output.node;
      }
      return;
    }
    for (auto& [name, site] : sites_) site.first_number = site.layer->is_model() ? 1 : 0;
    const auto note = [&](const std::vector<Reference>& references) {
      for (const Reference& reference : references) {
        if (reference.node == 0) SiteOf(reference).first_number = 0;
      }
    };
    note(outputs);
    for (const LayerNode& node : nodes_) note(node.needs);
  }

  Site& SiteOf(const Reference& reference) {
    const auto found = sites_.find(reference.layer);
    if (found == sites_.end()) Unreadable("it refers to a layer ", Quoted(reference.layer), " that it does not have");
    return found->second;
  }

  size_t IndexOf(const Reference& reference) {
    const Site& site = SiteOf(reference);
    if (reference.node < site.first_number || reference.node - site.first_number >= site.count) {
      Unreadable("layer ", Quoted(reference.layer), " has no call ", reference.node);
    }
    return site.first + static_cast<size_t>(reference.node - site.first_number);
  }

  Expr TensorOf(const Reference& reference) {
    const Exprs& outputs = nodes_[IndexOf(reference)].outputs;
    if (reference.tensor < 0 || reference.tensor >= std::ssize(outputs)) {
      Unreadable("layer ", Quoted(reference.layer), " has no output ", reference.tensor);
    }
    return outputs[reference.tensor];
  }

  Argument ArgumentOf(const Config& config) {
    if (IsKeras2Constant(config)) return ArgumentOf(config.Item(2));
    if (const std::optional<Reference> reference = AsReference(config)) {
      Expr tensor = TensorOf(*reference);
      const Config& shape = reference->shape;
      if (shape.size() > 0) tensor.width = shape.Item(shape.size() - 1).Int(-1);
      return {.tensor = tensor, .shape = shape};
    }
    Argument argument = {config};
    for (const Config& item : config.Items()) {
      argument.items.push_back(ArgumentOf(item));
      if (config.is_object()) argument.items.back().key = item.key();
    }
    return argument;
  }

  Argument ArgumentsOf(const LayerNode& layer_node) {
    const Config& node = layer_node.config;
    const bool is_keras3 = node["args"].is_list() && node.Has("kwargs");
    Argument all = is_keras3 ? ArgumentOf(node["args"]) : Argument{.items = {ArgumentOf(node)}};
    for (Argument& keyword : ArgumentOf(is_keras3 ? node["kwargs"] : Keras2Keywords(node)).items) {
      all.items.push_back(std::move(keyword));
    }
    all.shape = layer_node.output_shape;
    return all;
  }

  // Layers come in order, but the later calls of a shared layer may need layers that follow it.
  void Evaluate(size_t root) {
    std::vector<size_t> stack = {root};
    while (!stack.empty()) {
      LayerNode& node = nodes_[stack.back()];
      if (node.state == State::kWaiting) {
        node.state = State::kStarted;
        for (const Reference& need : node.needs) {
          const size_t index = IndexOf(need);
          if (nodes_[index].state == State::kStarted) Unreadable("layer ", Quoted(node.name), " depends on itself");
          if (nodes_[index].state == State::kWaiting) stack.push_back(index);
        }
        continue;
      }
      if (node.state == State::kStarted) node.outputs = call_.Inner(*node.layer, ArgumentsOf(node)).Run();
      node.state = State::kDone;
      stack.pop_back();
    }
  }

  Call& call_;
  std::vector<LayerNode> nodes_;
  std::map<std::string, Site> sites_;
};

Exprs TimeDistributed(Call& call) {
  const Expr x = call.input();
  const Expr mask = call.Mask();
  const Terms leading = Sizes(x, 0, 2);
  const auto merged = [&](const Expr& y) { return Reshape(y, Joined({Product(leading)}, Sizes(y, 2, y.rank))); };
  const auto parted = [&](const Expr& y) { return Reshape(y, Joined(leading, Sizes(y, 1, y.rank))); };
  // Dense treats every leading axis alike, and is by far the most common.
  if (call.child().class_name == "Dense" && x.rank > 2 && !call.child().config["activation"].is_object()) {
    return call.Apply(call.child(), {call.SetMask(x, mask)});
  }

  Exprs steps;
  for (const Expr& input : call.inputs()) steps.push_back(merged(input));
  if (mask && mask.rank > 2) call.SetMask(steps[0], merged(mask));
  Exprs outputs;
  for (const Expr& y : call.Apply(call.child(), steps)) {
    Expr kept = mask;
    if (!call.is_keras3() && call.MaskOf(y)) {
      kept = parted(call.MaskOf(y));
    } else if (!call.is_keras3() && mask && mask.rank > 2) {
      kept = Reduce("Any", mask, Iota(2, mask.rank));
    }
    outputs.push_back(call.SetMask(parted(y), kept));
  }
  return outputs;
}

void DeclareWrapped(Layer& layer, LayerReader& reader) { reader.AddChild(layer, "layer", layer.config["layer"]); }

}  // namespace

std::vector<ModelInput> InputsOf(const Layer& model) {
  if (model.children.empty()) Refuse("model ", Quoted(model.name), " has no layers");
  std::vector<ModelInput> inputs;
  if (model.class_name == "Sequential") {
    const Layer& first = *model.children[0].layer;
    const std::string name = first.class_name == "InputLayer" ? first.name : first.name + "_input";
    inputs = first.is_model() ? InputsOf(first) : std::vector{InputOf(first, name)};
    if (inputs.size() == 1) inputs[0].name = name;
    const Config built = model.config["build_input_shape"].Or(model.entry["build_config"]["input_shape"]);
    if (inputs.size() == 1 && !inputs[0].shape && built.is_list()) inputs[0].shape = built.IntList();
    return inputs;
  }
  std::map<std::string, const Layer*> layers;
  for (const Layer::Child& child : model.children) layers[child.layer->name] = child.layer.get();
  for (const Reference& input : ReferencesIn(model.config["input_layers"])) {
    if (!layers.contains(input.layer)) Unreadable("it has no layer for its input ", Quoted(input.layer));
    inputs.push_back(InputOf(*layers[input.layer], input.layer));
  }
  return inputs;
}

std::vector<std::string> OutputLayersOf(const Layer& model) {
  if (model.class_name == "Sequential") return {model.children.back().layer->name};
  std::vector<std::string> names;
  for (const Reference& output : ReferencesIn(model.config["output_layers"])) names.push_back(output.layer);
  return names;
}

void RegisterModels(LayerRegistry& registry) {
  registry.Add("InputLayer", [](Call& call) { return call.input(); }).AnyFloat();
  registry.Add("Sequential Pipeline", Sequential).Declares(DeclareLayers).AnyFloat();
  registry.Add("Functional Model", [](Call& call) { return FunctionalRun(call).Run(); })
      .Declares(DeclareLayers)
      .AnyFloat();
  registry.Add("TimeDistributed", TimeDistributed).Declares(DeclareWrapped);
  // Training has already normalized the stored kernel.
  registry.Add("SpectralNormalization", [](Call& call) { return call.Apply(call.child(), call.inputs()); })
      .Weights({{.name = "vector_u", .is_trainable = false}})
      .Declares(DeclareWrapped);
}

}  // namespace tf2onnx::keras
