// Sequential and Functional models.

#include "import/keras/models.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <span>
#include <utility>

#include "import/keras/call.h"
#include "import/keras/evaluation_order.h"
#include "import/keras/reader.h"

namespace tf2onnx::keras {
namespace {

// Output `tensor` of the `node`th call of a layer.
struct Reference {
  std::string layer;
  int64_t node;
  int64_t tensor;
  Config record;  // Keras 3 saves the "shape" and the "dtype".
};

bool IsKeras2Constant(const Config& config) { return config.Item(0).Is("_CONSTANT_VALUE"); }

std::optional<Reference> AsReference(const Config& config) {
  const Config parts = config["class_name"].Is("__keras_tensor__") ? config["config"]["keras_history"] : config;
  if (!parts.Item(0).is_string() || !parts.Item(1).is_integer() || !parts.Item(2).is_integer() ||
      IsKeras2Constant(parts)) {
    return std::nullopt;
  }
  return Reference{parts.Item(0).String(), parts.Item(1).Int(), parts.Item(2).Int(), config["config"]};
}

void CollectReferences(const Config& config, std::vector<Reference>& references) {
  if (std::optional<Reference> reference = AsReference(config)) {
    references.push_back(*std::move(reference));
  } else if (!IsKeras2Constant(config) && !config.is_typed()) {
    for (const Config& item : config.Items()) CollectReferences(item, references);
  }
}

std::vector<Reference> ReferencesIn(const Config& config) {
  std::vector<Reference> references;
  CollectReferences(config, references);
  return references;
}

bool IsKeras3Node(const Config& node) { return node["args"].is_list() && node.Has("kwargs"); }

// Keras 2 puts the keyword arguments after the three parts of each reference in the first argument.
Config Keras2Keywords(Config node) {
  while (!AsReference(node) && !IsKeras2Constant(node) && node.size() > 0) {
    node = node.is_list() ? node.Item(0) : node.Items()[0];
  }
  return node.Item(3);
}

std::vector<Reference> NeedsOf(const Config& node) {
  std::vector<Reference> needs = ReferencesIn(node);
  if (!IsKeras3Node(node)) CollectReferences(Keras2Keywords(node), needs);
  return needs;
}

// Before Keras 2.2, the configuration of a Sequential model is the list itself.
Config LayerList(const Layer& model) { return model.config.is_list() ? model.config : model.Setting("layers"); }

// The names of the layers on which the outputs of a Functional model depend.
std::set<std::string> LayersBehindOutputs(const Layer& model) {
  std::map<std::string, Config> calls;
  for (const Config& entry : LayerList(model).Items()) calls.emplace(entry["name"].String(""), entry["inbound_nodes"]);
  std::set<std::string> names;
  for (std::vector<Reference> pending = ReferencesIn(model.config["output_layers"]); !pending.empty();) {
    const std::string name = std::move(pending.back().layer);
    pending.pop_back();
    if (!names.insert(name).second) continue;
    for (const Config& node : calls[name].Items()) std::ranges::move(NeedsOf(node), std::back_inserter(pending));
  }
  return names;
}

void DeclareLayers(Layer& model, LayerReader& reader) {
  if (!LayerList(model).is_list()) {
    Refuse("model ", Quoted(model.name), " is subclassed, and its Python code is never run. Build it in Python, ",
           "and convert it there with tf2onnx_cpp.from_keras(model, input_signature)");
  }
  // In Keras 2, add_loss() and add_metric() leave layers that lead to no output.
  const bool is_functional = IsOneOf(model.class_name, "Functional Model");
  const std::set<std::string> needed = is_functional ? LayersBehindOutputs(model) : std::set<std::string>{};
  for (const Config& entry : LayerList(model).Items()) {
    const bool is_idle = is_functional && entry["name"].is_string() && !needed.contains(entry["name"].String());
    if (is_idle) {
      reader.AddIdleLayer(model, entry);
    } else {
      reader.AddChild(model, "layers", entry);
    }
  }
}

ModelInput InputOf(const Layer& layer, std::string name) {
  const Config& config = layer.config;
  if (layer.class_name == "InputLayer" && !layer.refusal.empty()) Refuse(layer.refusal);
  if (config["sparse"].Bool() || config["ragged"].Bool()) Refuse("input ", Quoted(name), " is sparse or ragged");
  const Config shape = config["batch_shape"].Or(config["batch_input_shape"]);
  ModelInput input = {std::move(name)};
  if (config["dtype"].is_string()) input.dtype = config["dtype"].Type();
  if (shape.is_list()) input.shape = shape.IntList();
  return input;
}

// A model casts its arguments to the types of its inputs, and adds or drops a last axis of 1. Keras 2 attaches the
// mask before that, and so loses it with any such change.
Expr Conformed(const Call& call, Expr x, const Expr& mask, const ModelInput& input) {
  if (call.trace().cuts.IsRefused(x)) return x;
  if (!call.is_keras3()) call.SetMask(x, mask);
  if (input.shape) {
    const int64_t rank = std::ssize(*input.shape);
    if (x.rank == rank + 1 && EndsInOne(x)) x = Squeeze(x, {-1});
    if (x.rank == rank - 1 && input.shape->back() == 1) x = ExpandDims(x, -1);
  }
  x = Cast(x, input.dtype);
  return mask && (call.is_keras3() || call.trace().version.is_standalone) ? call.SetMask(x, mask) : x;
}

// The entries of a dictionary in the order of `names`. Keras passes over any others, and takes anything but a
// dictionary with all of the names in the order in which it stands.
Argument BoundByName(const Argument& given, const std::vector<std::string>& names) {
  std::map<std::string_view, const Argument*> entries;
  for (const Argument& item : given.items) entries[item.key] = &item;
  Argument bound;
  for (const std::string& name : names) {
    if (name.empty() || !entries.contains(name)) return given;
    bound.items.push_back(*entries[name]);
  }
  return bound;
}

// What a layer returns, which for a model may be a dictionary.
Argument ResultOf(const Layer& layer, const Exprs& tensors) {
  const Layer* last = &layer;
  while (last->class_name == "Sequential" && !last->children.empty()) last = last->children.back().layer.get();
  const Config outputs = last->config["output_layers"];
  if (!outputs.is_object() || outputs.size() != tensors.size()) return Argument::Of(tensors);
  Argument result;
  for (const Config& output : outputs.Items()) {
    result.items.push_back({.tensor = tensors[result.items.size()], .key = std::string(output.key())});
  }
  return result;
}

Exprs Sequential(Call& call) {
  Exprs tensors = call.inputs();
  Argument input = call.first();
  input.key.clear();
  const Exprs masks = call.Masks();
  const bool has_input_layer = !call.layer().children.empty() && call.child().class_name == "InputLayer";
  if (has_input_layer) {
    tensors = {Conformed(call, call.input(), masks[0], InputOf(call.child(), call.child().name))};
    input = Argument::Of(tensors);
  } else {
    for (size_t i = 0; i < tensors.size(); ++i) call.SetMask(tensors[i], masks[i]);
  }
  const auto input_shape = [&](size_t i) { return LayerList(call.layer()).Item(i)["build_config"]["input_shape"]; };
  for (size_t i = 0; i < call.layer().children.size(); ++i) {
    const Layer& layer = call.child(i);
    if (i > 0 || !has_input_layer) {
      input.shape = input_shape(i);
      tensors = call.trace().cuts.Run(call, layer, {.items = {input}, .shape = input_shape(i + 1)});
    }
    tensors = call.trace().cuts.Pass(call, layer.name, tensors, {.shape = input_shape(i + 1)});
    input = ResultOf(layer, tensors);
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
        nodes_.push_back({name, &layer, config, NeedsOf(config)});
      }
      if (layer.class_name == "InputLayer") nodes_.push_back({name, &layer, Config(), {}});
      site.count = static_cast<int64_t>(nodes_.size() - site.first);
      if (!sites_.emplace(name, site).second) Unreadable("two layers are called ", Quoted(name));
    }
  }

  Exprs Run() {
    std::vector<Reference> outputs = ReferencesIn(call_["output_layers"]);
    NumberCallsOfModels(outputs);
    BindInputs();
    std::vector<CallSite> calls;
    for (const LayerNode& node : nodes_) {
      calls.push_back({node.name, IndicesOf(node.needs)});
      for (const Reference& need : node.needs) {
        if (call_.is_since(3, 2) && !call_.is_since(3, 3) && SiteOf(need).count > 1) {
          Refuse("layer ", Quoted(need.layer),
                 " is shared, and Keras 3.2 did not save which of its calls feeds which layer");
        }
        nodes_[IndexOf(need)].output_record = need.record;
      }
    }
    const std::vector<size_t> order = EvaluationOrder(calls, IndicesOf(outputs));
    if (!call_.is_keras3()) CheckOrderOfStateUpdates(order);
    if (call_.is_keras3() && !call_.is_outermost()) CheckOrderOfOutputs(calls, IndicesOf(outputs));
    for (const size_t index : order) {
      LayerNode& node = nodes_[index];
      Cuts& cuts = call_.trace().cuts;
      if (node.layer->class_name != "InputLayer") node.outputs = cuts.Run(call_, *node.layer, ArgumentsOf(node));
      node.outputs =
          cuts.Pass(call_, node.name, node.outputs, {node.output_record["shape"], node.output_record["dtype"]});
    }
    Exprs results;
    for (const Reference& output : outputs) results.push_back(TensorOf(output));
    return results;
  }

 private:
  struct LayerNode {
    std::string name;
    const Layer* layer;
    Config config;
    std::vector<Reference> needs;
    Exprs outputs{};
    Config output_record{};
  };
  struct Site {
    const Layer* layer;
    size_t first;
    int64_t count = 0;
    int64_t first_number = 0;
  };

  void BindInputs() {
    const Config structure = call_["input_layers"];
    const std::vector<Reference> inputs = ReferencesIn(structure);
    std::vector<std::string> names;
    if (structure.is_object()) {
      for (const Config& entry : structure.Items()) names.emplace_back(entry.key());
    } else {
      for (const Reference& input : inputs) names.push_back(input.layer);
    }
    // Since 3.4, Keras takes inputs and masks in the order of their keys. 3.7 went back to names for the inputs of a
    // model that does not itself expect a dictionary.
    const bool binds_inputs = !call_.is_since(3, 4) || (call_.is_since(3, 7) && !structure.is_object());
    const Argument first = call_.first();
    // The two ways agree if the keys that the model lacks come last.
    const bool agree = first.items.size() > names.size() &&
                       std::ranges::equal(names, std::span(first.items).first(names.size()), {}, {}, &Argument::key);
    const Exprs given = binds_inputs || agree ? call_.Operands(BoundByName(first, names)) : call_.inputs();
    if (given.size() != inputs.size()) Refuse("it takes ", inputs.size(), " inputs, but is given ", given.size());
    const bool binds_masks = !call_.is_since(3, 4) && !call_.mask_argument().is_plain_array();
    Exprs masks = binds_masks ? call_.Operands(BoundByName(call_.mask_argument(), names)) : call_.Masks();
    masks.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      LayerNode& node = nodes_[IndexOf(inputs[i])];
      if (node.layer->class_name != "InputLayer") Unreadable("its input ", Quoted(node.name), " is not an InputLayer");
      if (!given[i]) Refuse("its input ", Quoted(node.name), " is None");
      node.outputs = {Conformed(call_, given[i], masks[i], InputOf(*node.layer, node.name))};
    }
  }

  // Keras 2 saves all arguments but the first as keywords, and follows them in an order that varies with the release
  // and with how they were passed. It also runs the calls that lead only to a loss.
  void CheckOrderOfStateUpdates(const std::vector<size_t>& order) {
    const auto has_several_keywords = [](const LayerNode& node) {
      std::set<std::pair<std::string, int64_t>> sources;
      for (const Reference& need : ReferencesIn(Keras2Keywords(node.config))) sources.emplace(need.layer, need.node);
      return sources.size() > 1;
    };
    const auto unordered = std::ranges::find_if(nodes_, has_several_keywords);
    if (unordered == nodes_.end() && order.size() == nodes_.size()) return;
    const std::set<size_t> needed(order.begin(), order.end());
    std::map<const Layer*, size_t> first_calls;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      for (const Layer* stateful : StatefulLayersIn(*nodes_[i].layer)) {
        const auto [first, is_new] = first_calls.emplace(stateful, i);
        if (is_new) continue;
        if (needed.contains(i) != needed.contains(first->second)) {
          Refuse("the stateful layer ", Quoted(stateful->name), " is also called for a loss or a metric");
        }
        if (unordered == nodes_.end()) continue;
        Refuse("the stateful layer ", Quoted(stateful->name), " is shared, and the order of its calls may depend on ",
               "that of the arguments of ", Quoted(unordered->name), ", which is not known. ", kPythonAdvice);
      }
    }
  }

  // Keras 3 numbers the entries of a dictionary in the order of their keys, and those of an OrderedDict as they were
  // inserted, but saves both alike. It lists the layers that nothing else reads by those numbers, which can tell.
  void CheckOrderOfOutputs(const std::vector<CallSite>& calls, const std::vector<size_t>& outputs) {
    if (!call_["output_layers"].is_object()) return;
    std::set<size_t> passed_over;
    for (const CallSite& call : calls) passed_over.insert(call.needs.begin(), call.needs.end());
    size_t previous = 0;
    for (const size_t index : outputs) {
      if (sites_.at(nodes_[index].name).count > 1 || !passed_over.insert(index).second) continue;
      if (index < previous) {
        Refuse("its outputs were an OrderedDict, whose order Keras does not restore. Build the model in Python, and ",
               "convert it there with tf2onnx_cpp.from_keras(model)");
      }
      previous = index;
    }
  }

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

  std::vector<size_t> IndicesOf(const std::vector<Reference>& references) {
    std::vector<size_t> indices;
    indices.reserve(references.size());
    for (const Reference& reference : references) indices.push_back(IndexOf(reference));
    return indices;
  }

  Expr TensorOf(const Reference& reference) {
    const Exprs& outputs = nodes_[IndexOf(reference)].outputs;
    if (outputs.size() == 1 && call_.trace().cuts.IsRefused(outputs[0])) return outputs[0];
    if (reference.tensor < 0 || reference.tensor >= std::ssize(outputs)) {
      Unreadable("layer ", Quoted(reference.layer), " has no output ", reference.tensor);
    }
    return outputs[reference.tensor];
  }

  Argument ArgumentOf(const Config& config) {
    if (IsKeras2Constant(config)) return {.literal = config.Item(2), .is_array = !config.Item(2).is_null()};
    if (config.is_typed()) return {.literal = config, .is_array = true};
    if (const std::optional<Reference> reference = AsReference(config)) {
      Expr tensor = TensorOf(*reference);
      const Config shape = reference->record["shape"];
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
    const bool is_keras3 = IsKeras3Node(node);
    for (const Config& member : is_keras3 ? node.Items() : std::vector<Config>{}) {
      if (!IsOneOf(member.key(), "args kwargs")) {
        Refuse("a call of layer ", Quoted(layer_node.name), " has the unknown key ", Quoted(member.key()));
      }
    }
    Argument all = is_keras3 ? ArgumentOf(node["args"]) : Argument{.items = {ArgumentOf(node)}};
    for (Argument& keyword : ArgumentOf(is_keras3 ? node["kwargs"] : Keras2Keywords(node)).items) {
      all.items.push_back(std::move(keyword));
    }
    all.shape = layer_node.output_record["shape"];
    return all;
  }

  Call& call_;
  std::vector<LayerNode> nodes_;
  std::map<std::string, Site> sites_;
};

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
  return LayersNamedIn(model.config["output_layers"]);
}

std::vector<std::string> LayersNamedIn(const Config& config) {
  std::vector<std::string> names;
  for (const Reference& reference : ReferencesIn(config)) names.push_back(reference.layer);
  return names;
}

void RegisterModels(LayerRegistry& registry) {
  // The model reads the settings of its input layers, and an optional input is required here.
  registry.Add("InputLayer", [](Call& call) { return call.input(); })
      .Ignores("batch_shape optional")
      .RefusesIfSet("sparse ragged")
      .ReturnsInput()
      .AnyFloat();
  registry.Add("Sequential Pipeline", Sequential)
      .Reads("layers")
      .Ignores("build_input_shape")
      .Declares(DeclareLayers)
      .ReturnsInput()
      .AnyFloat();
  registry.Add("Functional Model", [](Call& call) { return FunctionalRun(call).Run(); })
      .Reads("layers input_layers output_layers")
      .Declares(DeclareLayers)
      .ReturnsInput()
      .AnyFloat();
}

}  // namespace tf2onnx::keras
