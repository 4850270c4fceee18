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
  std::vector<std::string> paths;
  const Folder* assets = nullptr;
};

// Whether a path is inside an optimizer, a metric, the tracker of the loss or a random generator.
bool IsTrainingState(const std::vector<std::string_view>& steps) {
  return std::ranges::any_of(steps, [](std::string_view step) {
    return step.ends_with("optimizer") || step.ends_with("metrics") || step == "_loss_tracker" ||
           step.ends_with("seed_generator");
  });
}

class ArchiveBinder {
 public:
  ArchiveBinder(const Version& version, Store store) : version_(version), store_(std::move(store)) {}

  void BindModel(Layer& model) {
    Bind(model, "", 0);
    for (const std::string& path : store_.paths) {
      const std::vector<std::string_view> steps = absl::StrSplit(path, '/');
      const bool is_weight = steps.size() > 1 && steps[steps.size() - 2] == "vars";
      if (!is_weight || used_.contains(path) || IsTrainingState(steps)) continue;
      if (std::ranges::any_of(refused_groups_, [&](const std::string& group) { return path.starts_with(group); }))
        continue;
      if (!idle_groups_.contains(path.substr(0, path.rfind('/') + 1))) RefuseUnusedWeight(path);
    }
  }

 private:
  // A shared layer is stored where it is first met. `prefix` is empty, or ends in a slash.
  void Bind(Layer& layer, const std::string& prefix, int depth) {
    CheckNesting(depth);
    if (!visited_.insert(&layer).second) return;
    if (!layer.refusal.empty()) {
      if (store_.has(prefix.substr(0, prefix.size() - 1))) refused_groups_.push_back(prefix);
      return;
    }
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

  Tensor Read(const std::string& path) {
    used_.insert(path);
    return store_.read(path);
  }

  void BindOwn(Layer& layer, const std::string& prefix) {
    std::map<std::string, int> counts;
    for (Weight& weight : layer.weights) {
      std::string group = prefix + (weight.owner.empty() ? "vars/" : weight.owner + "/vars/");
      if (!weight.owner.empty() && !store_.has(group + "0")) group = absl::StrCat(prefix, "_", weight.owner, "/vars/");
      weight.value = Read(absl::StrCat(group, counts[group]++));
    }
    // One repeats the kernel of its inner layer, and the other keeps a summary for adapt().
    if (layer.class_name == "SpectralNormalization" || layer.class_name == "Discretization") {
      idle_groups_.insert(prefix + "vars/");
    }
    if (!IsLookup(layer)) return;
    if (const std::string path = prefix + "vars/idf_weights"; store_.has(path)) {
      layer.weights.push_back({.name = "idf_weights", .value = Read(path)});
      used_.insert(prefix + "_lookup_layer/vars/idf_weights");  // TextVectorization stores the same variable twice.
    }
    const std::string asset = absl::StrCat("assets/", prefix, "vocabulary.txt");
    if (store_.assets != nullptr && store_.assets->HasFile(asset)) {
      layer.vocabulary = std::string(store_.assets->ReadAsIs(asset).view());
    }
  }

  Version version_;
  Store store_;
  std::set<std::string> used_;
  std::set<std::string> idle_groups_;  // Their weights have no effect on inference.
  std::vector<std::string> refused_groups_;
  std::set<const Layer*> visited_;
};

// A name is a path such as "bidirectional/forward_lstm/lstm_cell/kernel", whose steps vary between versions.
class NameBinder {
 public:
  NameBinder(const Version& version, const std::map<std::string, Tensor>& weights) : version_(version) {
    for (const auto& entry : weights) {
      unused_.insert(entry.first);
      const std::set<std::string> steps = absl::StrSplit(entry.first, '/');
      for (const std::string& step : steps) by_step_[step].push_back(&entry);
    }
  }

  void BindModel(Layer& model) {
    Bind(model, model.name, {}, 0);
    const std::set<std::string> refused = RefusedLayersIn(model);
    for (const std::string& path : unused_) {
      if (!IsNamedTrainingState(path) && !HasStepAmong(path, refused)) RefuseUnusedWeight(path);
    }
  }

 private:
  using Entry = std::pair<const std::string, Tensor>;

  // `scope` is the nearest layer that belongs to a model, and each of `hints` starts a step.
  void Bind(Layer& layer, const std::string& scope, const std::vector<std::string>& hints, int depth) {
    CheckNesting(depth);
    if (!visited_.insert(&layer).second || !layer.refusal.empty()) return;
    for (Weight& weight : layer.weights) {
      std::vector<std::string> all = hints;
      if (weight.owner == "output_dense") {
        all.emplace_back("attention_output");
      } else if (weight.owner.ends_with("_dense")) {
        all.push_back(weight.owner.substr(0, weight.owner.find('_')));
      }
      weight.value = Find(scope, StoredName(layer, weight, version_), all);
    }
    for (const auto& [attribute, child] : layer.children) {
      std::vector<std::string> inner = hints;
      if (attribute.ends_with("_layer")) inner.push_back(attribute.substr(0, attribute.find('_') + 1));
      Bind(*child, layer.is_model() ? child->name : scope, inner, depth + 1);
    }
  }

  Tensor Find(const std::string& scope, std::string_view name, const std::vector<std::string>& hints) {
    std::vector<const Entry*> matches = by_step_[scope.substr(scope.rfind('/') + 1)];
    std::erase_if(matches, [&](const Entry* entry) {
      const auto lacks = [&](const std::string& text) {
        return ("/" + entry->first).find("/" + text) == std::string::npos;
      };
      return WeightStem(entry->first) != name || lacks(scope + "/") || std::ranges::any_of(hints, lacks);
    });
    if (matches.empty()) Unreadable("its weights lack the ", name, " of layer ", Quoted(scope));
    if (matches.size() > 1) Refuse("several weights could be the ", name, " of layer ", Quoted(scope));
    unused_.erase(matches[0]->first);
    return matches[0]->second;
  }

  Version version_;
  std::set<std::string> unused_;
  std::map<std::string, std::vector<const Entry*>> by_step_;
  std::set<const Layer*> visited_;
};

}  // namespace

void CheckNesting(int depth) {
  constexpr int kDeepest = 100;
  if (depth > kDeepest) Refuse("layers are nested more than ", kDeepest, " deep");
}

std::string_view WeightStem(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.find_last_not_of("0123456789:_") + 1);
}

std::string StoredName(const Layer& layer, const Weight& weight, const Version& version) {
  const bool is_plain_kernel =
      version.is_keras3() && layer.class_name.starts_with("DepthwiseConv") && weight.name == "depthwise_kernel";
  return is_plain_kernel ? "kernel" : weight.name;
}

bool IsStoredTrainingState(std::string_view path) {
  return path.starts_with("optimizer_weights/") || IsNamedTrainingState(path) ||
         IsTrainingState(absl::StrSplit(path, '/'));
}

bool IsNamedTrainingState(std::string_view path) { return IsOneOf(WeightStem(path), "StateVar seed_generator_state"); }

std::set<std::string> RefusedLayersIn(const Layer& layer) {
  std::set<std::string> names;
  std::set<const Layer*> visited;
  for (std::vector<const Layer*> pending = {&layer}; !pending.empty();) {
    const Layer& next = *pending.back();
    pending.pop_back();
    if (!visited.insert(&next).second) continue;
    if (!next.refusal.empty()) names.insert(next.name);
    for (const Layer::Child& child : next.children) pending.push_back(child.layer.get());
  }
  return names;
}

bool HasStepAmong(std::string_view path, const std::set<std::string>& names) {
  const std::vector<std::string> steps = absl::StrSplit(path, '/');
  return std::ranges::any_of(steps, [&](const std::string& step) { return names.contains(step); });
}

bool IsLookup(const Layer& layer) {
  return layer.class_name.ends_with("Lookup") || layer.class_name == "TextVectorization";
}

void RefuseUnusedWeight(const std::string& path) {
  Refuse("it stores the weight ", Quoted(path), ", which no layer of its configuration uses. ", kPythonAdvice);
}

void BindArchiveWeights(Layer& model, const Version& version, const Hdf5File& file, const Folder& archive) {
  const auto has = [&](const std::string& path) { return file.Has(path); };
  const auto read = [&](const std::string& path) { return file.Dataset(path); };
  ArchiveBinder(version, {has, read, file.Paths(), &archive}).BindModel(model);
}

void BindNamedWeights(Layer& model, const Version& version, const std::map<std::string, Tensor>& weights) {
  if (std::ranges::none_of(weights, [](const auto& entry) { return entry.first.ends_with("/vars/0"); })) {
    NameBinder(version, weights).BindModel(model);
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
  std::vector<std::string> paths;
  paths.reserve(weights.size());
  for (const auto& [path, value] : weights) paths.push_back(path);
  ArchiveBinder(version, {has, read, std::move(paths)}).BindModel(model);
}

}  // namespace tf2onnx::keras
