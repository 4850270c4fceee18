#include "import/keras/weights.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::keras {
namespace {

// Sharing can chain layers deeper than their JSON nests.
void CheckDepth(int depth) {
  constexpr int kDeepest = 100;
  if (depth > kDeepest) Refuse("layers are nested more than ", kDeepest, " deep");
}

// As Keras does it: "Conv2DTranspose" gives "conv2d_transpose", and "PReLU" gives "p_re_lu".
std::string SnakeCase(std::string_view name) {
  const auto is_lower = [&](size_t i) { return i < name.size() && name[i] >= 'a' && name[i] <= 'z'; };
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && name[i] >= 'A' && name[i] <= 'Z' && (is_lower(i - 1) || is_lower(i + 1))) result += '_';
    result += name[i];
  }
  return absl::AsciiStrToLower(result);
}

// What a .keras archive holds, by path.
struct Store {
  std::function<bool(const std::string&)> has;  // Also for groups.
  std::function<Tensor(const std::string&)> read;
  const Folder* assets = nullptr;
};

class ArchiveBinder {
 public:
  ArchiveBinder(const Version& version, Store store) : version_(version), store_(std::move(store)) {}

  // A shared layer is stored where it is first met. `prefix` is empty, or ends in a slash.
  void Bind(Layer& layer, const std::string& prefix, int depth) {
    CheckDepth(depth);
    if (!visited_.insert(&layer).second) return;
    BindOwn(layer, prefix);

    // TensorFlow 2.12 and 2.13 reached the layers through a list that has those with weights twice.
    const std::string older = prefix + "_layer_checkpoint_dependencies";
    const bool is_older = store_.has(older);
    std::map<std::string, size_t> counts;
    for (const auto& [attribute, child] : layer.children) {
      if (attribute != "layers" && attribute != "cells") {
        Bind(*child, absl::StrCat(prefix, attribute, "/"), depth + 1);
        continue;
      }
      if (!version_.is_keras3() && visited_.contains(child.get())) continue;
      // The configuration has a class's exported name, and the path its own.
      const bool is_alias = child->class_name == "GroupQueryAttention";
      const std::string stem = absl::StrCat(is_older ? older : prefix + attribute, "/",
                                            SnakeCase(is_alias ? "GroupedQueryAttention" : child->class_name));
      size_t& count = counts[stem];
      const auto path = [&] { return count == 0 ? stem : absl::StrCat(stem, "_", count); };
      while (is_older && count < 2 * layer.children.size() && !store_.has(path())) ++count;
      Bind(*child, path() + "/", depth + 1);
      ++count;
    }
  }

 private:
  void BindOwn(Layer& layer, const std::string& prefix) const {
    std::map<std::string, int> counts;
    for (Weight& weight : layer.weights) {
      std::string group = prefix + (weight.owner.empty() ? "vars/" : weight.owner + "/vars/");
      if (!weight.owner.empty() && !store_.has(group + "0")) group = absl::StrCat(prefix, "_", weight.owner, "/vars/");
      weight.value = store_.read(absl::StrCat(group, counts[group]++));
    }
    for (const auto& [group, count] : counts) {
      // A wrapper may also list the weights of its inner layer.
      if (layer.children.empty() && store_.has(absl::StrCat(group, count))) {
        Refuse("layer ", Quoted(layer.name), " has more weights than its configuration explains");
      }
    }
    if (!layer.class_name.ends_with("Lookup") && layer.class_name != "TextVectorization") return;
    if (const std::string path = prefix + "vars/idf_weights"; store_.has(path)) {
      layer.weights.push_back({.name = "idf_weights", .value = store_.read(path)});
    }
    const std::string asset = absl::StrCat("assets/", prefix, "vocabulary.txt");
    if (store_.assets != nullptr && store_.assets->HasFile(asset)) {
      layer.vocabulary = std::string(store_.assets->ReadAsIs(asset).view());
    }
  }

  Version version_;
  Store store_;
  std::set<const Layer*> visited_;
};

// Lists a layer's weights as an .h5 file does: those that training changes, then the rest.
class LegacyOrder {
 public:
  explicit LegacyOrder(const Version& version) : version_(version) {}

  std::vector<Weight*> Of(Layer& layer) {
    const auto [trained, fixed] = Split(layer, 0);
    if (version_.is_keras3() && !layer.config["trainable"].Bool(true)) return as_created_;
    return Chained(trained, fixed);
  }

 private:
  using List = std::vector<Weight*>;

  static List Chained(List front, const List& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  std::pair<List, List> Split(Layer& layer, int depth) {
    CheckDepth(depth);
    List trained;
    List fixed;
    if (!visited_.insert(&layer).second) return {};
    const bool is_frozen = !layer.config["trainable"].Bool(true);
    for (Weight& weight : layer.weights) {
      (weight.is_trainable && !is_frozen ? trained : fixed).push_back(&weight);
      as_created_.push_back(&weight);
    }
    for (const Layer::Child& child : layer.children) {
      const auto [inner_trained, inner_fixed] = Split(*child.layer, depth + 1);
      List& destination = is_frozen && !layer.is_model() && !version_.is_keras3() ? fixed : trained;
      destination.insert(destination.end(), inner_trained.begin(), inner_trained.end());
      fixed.insert(fixed.end(), inner_fixed.begin(), inner_fixed.end());
    }
    if (is_frozen && !version_.is_keras3()) return {{}, Chained(trained, fixed)};
    return {trained, fixed};
  }

  Version version_;
  std::set<const Layer*> visited_;
  List as_created_;
};

// HDF5 limits an attribute's size, so Keras continues a long list in "name0", "name1" and so on.
std::vector<std::string> NameList(const Hdf5File& file, const std::string& group, const std::string& attribute) {
  std::vector<std::string> names = file.Strings(group, attribute);
  if (!names.empty()) return names;
  for (int part = 0;; ++part) {
    const std::vector<std::string> more = file.Strings(group, absl::StrCat(attribute, part));
    if (more.empty()) return names;
    names.insert(names.end(), more.begin(), more.end());
  }
}

// "dense/kernel_1:0" gives "kernel".
std::string_view Stem(std::string_view name) {
  name = name.substr(name.rfind('/') + 1);
  return name.substr(0, name.find_last_not_of("0123456789:_") + 1);
}

void BindLegacyLayer(Layer& layer, const Version& version, const Hdf5File& file) {
  const std::vector<Weight*> weights = LegacyOrder(version).Of(layer);
  const std::string group = "model_weights/" + layer.name;
  if (weights.empty()) return;
  std::vector<std::string> names = NameList(file, group, "weight_names");
  std::erase_if(names, [](const std::string& name) { return Stem(name) == "StateVar"; });  // Of random generators.
  if (names.size() != weights.size()) {
    Refuse("layer ", Quoted(layer.name), " has ", Count(std::ssize(names), "weight"), ", but its configuration needs ",
           weights.size());
  }
  std::set<std::string_view> expected;
  for (const Weight* weight : weights) expected.insert(weight->name);
  for (size_t i = 0; i < names.size(); ++i) {
    if (Stem(names[i]) != weights[i]->name && expected.contains(Stem(names[i]))) {
      Refuse("layer ", Quoted(layer.name), " lists ", Quoted(names[i]), " where a ", weights[i]->name, " belongs");
    }
    weights[i]->value = file.Dataset(absl::StrCat(group, "/", names[i]));
  }
}

// A name is a path such as "bidirectional/forward_lstm/lstm_cell/kernel", whose steps vary between versions.
class NameBinder {
 public:
  explicit NameBinder(const std::map<std::string, Tensor>& weights) {
    for (const auto& entry : weights) {
      const std::set<std::string> steps = absl::StrSplit(entry.first, '/');
      for (const std::string& step : steps) by_step_[step].push_back(&entry);
    }
  }

  // `scope` is the nearest layer that belongs to a model, and each of `hints` starts a step.
  void Bind(Layer& layer, const std::string& scope, const std::vector<std::string>& hints, int depth) {
    CheckDepth(depth);
    if (!visited_.insert(&layer).second) return;
    for (Weight& weight : layer.weights) {
      std::vector<std::string> all = hints;
      if (weight.owner == "output_dense") {
        all.emplace_back("attention_output");
      } else if (weight.owner.ends_with("_dense")) {
        all.push_back(weight.owner.substr(0, weight.owner.find('_')));
      }
      weight.value = Find(scope, weight.name, all);
    }
    for (const auto& [attribute, child] : layer.children) {
      std::vector<std::string> inner = hints;
      if (attribute.ends_with("_layer")) inner.push_back(attribute.substr(0, attribute.find('_') + 1));
      Bind(*child, layer.is_model() ? child->name : scope, inner, depth + 1);
    }
  }

 private:
  using Entry = std::pair<const std::string, Tensor>;

  Tensor Find(const std::string& scope, const std::string& name, const std::vector<std::string>& hints) {
    std::vector<const Entry*> matches = by_step_[scope.substr(scope.rfind('/') + 1)];
    std::erase_if(matches, [&](const Entry* entry) {
      const auto lacks = [&](const std::string& text) {
        return ("/" + entry->first).find("/" + text) == std::string::npos;
      };
      return Stem(entry->first) != name || lacks(scope + "/") || std::ranges::any_of(hints, lacks);
    });
    if (matches.empty()) Unreadable("its weights lack the ", name, " of layer ", Quoted(scope));
    if (matches.size() > 1) Refuse("several weights could be the ", name, " of layer ", Quoted(scope));
    return matches[0]->second;
  }

  std::map<std::string, std::vector<const Entry*>> by_step_;
  std::set<const Layer*> visited_;
};

}  // namespace

void BindArchiveWeights(Layer& model, const Version& version, const Hdf5File& file, const Folder& archive) {
  const auto has = [&](const std::string& path) { return file.Has(path); };
  const auto read = [&](const std::string& path) { return file.Dataset(path); };
  ArchiveBinder(version, {has, read, &archive}).Bind(model, "", 0);
}

void BindLegacyWeights(Layer& model, const Version& version, const Hdf5File& file) {
  // Before Keras 2.2, only the weights have the name of a Sequential model that is inside another.
  if (model.config.is_list()) {
    const std::vector<std::string> names = NameList(file, "model_weights", "layer_names");
    for (size_t i = 0; i < names.size() && names.size() == model.children.size(); ++i) {
      if (Layer& layer = *model.children[i].layer; layer.config.is_list()) layer.name = names[i];
    }
  }
  for (const Layer::Child& child : model.children) BindLegacyLayer(*child.layer, version, file);
}

void BindNamedWeights(Layer& model, const Version& version, const std::map<std::string, Tensor>& weights) {
  if (std::ranges::none_of(weights, [](const auto& entry) { return entry.first.ends_with("/vars/0"); })) {
    NameBinder(weights).Bind(model, model.name, {}, 0);
    return;
  }
  const auto has = [&](const std::string& path) {
    const auto inside = weights.lower_bound(path + "/");
    return weights.contains(path) || (inside != weights.end() && inside->first.starts_with(path + "/"));
  };
  const auto read = [&](const std::string& path) {
    if (!weights.contains(path)) Unreadable("its weights lack ", Quoted(path));
    return weights.at(path);
  };
  ArchiveBinder(version, {has, read}).Bind(model, "", 0);
}

}  // namespace tf2onnx::keras
