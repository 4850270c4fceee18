#include "import/model_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <filesystem>
#include <set>

#include "import/archive.h"
#include "import/input_files.h"
#include "import/json.h"
#include "import/search.h"
#include "import/sniff.h"

namespace tf2onnx {
namespace {

namespace fs = std::filesystem;

// The lists under "paths" in a TF.js model. Searching for them takes a fraction of the time of parsing the graph, and
// works on a damaged file too.
std::vector<std::string> ShardNames(std::string_view json) {
  constexpr std::string_view kKey = "\"paths\"";
  std::vector<std::string> names;
  for (size_t key = json.find(kKey); key != std::string_view::npos; key = json.find(kKey)) {
    json.remove_prefix(key + kKey.size());
    const size_t start = json.find_first_not_of(": \t\r\n");
    if (start == std::string_view::npos || json[start] != '[') continue;
    const size_t end = json.find(']');
    if (end == std::string_view::npos) break;
    for (const Json& name : Json::parse(json.substr(start, end + 1 - start), nullptr, false)) {
      if (name.is_string()) names.push_back(name.get<std::string>());
    }
    json.remove_prefix(end);
  }
  return names;
}

class Collector {
 public:
  explicit Collector(const std::string& path) : paths_{path} {}

  std::vector<std::string> paths() const { return {paths_.begin(), paths_.end()}; }

  void AddModel(const Candidate& model) {
    paths_.insert(model.path());
    FileKind kind = FileKind::kUnknown;
    Bytes contents;
    try {
      kind = model.folder.KindOf(model.name);
      if (kind == FileKind::kJson) contents = model.folder.Peek(model.name);
      if (absl::StrContains(model.name, ".json") && kind == FileKind::kArchive) {
        const ArchiveFiles files = Unpack(model.folder.Peek(model.name), model.path());
        if (files.size() == 1) contents = files.begin()->second;
        kind = Sniff(contents.view());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the name still tells which files belong to it.
    }
    if (kind == FileKind::kSavedModel || model.name.starts_with("saved_model.")) AddSavedModel(model.folder);
    if (kind == FileKind::kMetaGraph || model.name.ends_with(".meta")) {
      AddCheckpoint(model.folder,
                    model.checkpoint_prefix.empty() ? WithoutExtension(model.name) : model.checkpoint_prefix);
    }
    if (kind == FileKind::kJson) {
      for (const std::string& name : ShardNames(contents.view())) Add(model.folder, name);
    }
    if (model.name == "config.json") AddUnpackedKeras(model.folder);
  }

  // What there is of a model whose main file is missing.
  void AddRemains(const std::string& path) {
    std::error_code error;
    const bool is_folder = fs::is_directory(path, error);
    const Folder folder(is_folder ? path : fs::path(path).parent_path().string());
    if (is_folder) AddSavedModel(folder);
    AddCheckpoint(folder, std::nullopt);
  }

 private:
  void AddSavedModel(const Folder& folder) {
    for (const char* name : {"saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb"}) {
      Add(folder, name);
    }
    for (const char* name : {"variables", "assets", "assets.extra"}) AddTree(folder, name);
  }

  // Without a prefix, the weights of every checkpoint in the folder.
  void AddCheckpoint(const Folder& folder, const std::optional<std::string>& prefix) {
    Add(folder, "checkpoint");
    for (const std::string& name : folder.List().files) {
      const std::optional<std::string> owner = PrefixOfWeights(name);
      if (name == prefix || (owner && (!prefix || owner == prefix))) Add(folder, name);
    }
  }

  void AddUnpackedKeras(const Folder& folder) {
    for (const char* name : {"metadata.json", "model.weights.h5", "model.weights.npz", "model.weights.json"}) {
      Add(folder, name);
    }
    AddTree(folder, "assets");
  }

  void Add(const Folder& folder, const std::string& name) {
    const std::string contained = ContainedPath(name);
    std::error_code error;
    if (!contained.empty() && fs::exists(folder.PathOf(contained), error)) paths_.insert(folder.PathOf(contained));
  }

  void AddTree(const Folder& folder, const std::string& name) {
    Add(folder, name);
    std::error_code error;
    fs::recursive_directory_iterator at(folder.PathOf(name), fs::directory_options::skip_permission_denied, error);
    for (; !error && at != fs::end(at); at.increment(error)) {
      // People keep the converted model in assets.extra, and must be able to replace it.
      const std::string path = at->path();
      if (!path.ends_with(".onnx") && !path.ends_with(".onnx.data")) paths_.insert(path);
    }
  }

  std::set<std::string> paths_;
};

}  // namespace

std::vector<std::string> FilesOfModel(const std::string& path, ModelFormat wanted) {
  Collector collector(path);
  try {
    for (const Candidate& model : ModelsAt(path, wanted, std::make_shared<InputFiles>())) collector.AddModel(model);
  } catch (const Error&) {
    collector.AddRemains(path);
  }
  return collector.paths();
}

}  // namespace tf2onnx
