#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>

#include "job.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

// Without hidden entries.
std::vector<fs::path> Entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  if (error) Unreadable("cannot read ", Quoted(folder.string()), ": ", error.message());
  std::ranges::sort(entries);
  return entries;
}

bool IsFolder(const fs::path& path) {
  std::error_code broken_link;
  return fs::is_directory(path, broken_link);
}

bool IsSavedModel(const fs::path& folder) {
  return IsFolder(folder) && (fs::exists(folder / "saved_model.pb") || fs::exists(folder / "saved_model.pbtxt"));
}

bool IsModelFile(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  // Detection models ship these text protos beside their graphs.
  if (name.ends_with(".weights.h5") || (name.ends_with(".pbtxt") && name.find("label") != std::string::npos))
    return false;
  for (const char* ending :
       {".pb", ".pbtxt", ".meta", ".tflite", ".keras", ".h5", ".hdf5", ".zip", ".tar.gz", ".tgz", ".tar"}) {
    if (name.ends_with(ending)) return true;
  }
  return name == "model.json";
}

// Follows links, but not into a folder that it is already inside.
template <typename IsLeaf>
void Walk(const fs::path& path, std::set<fs::path>& entered, const IsLeaf& is_leaf, std::vector<fs::path>& leaves) {
  if (!IsFolder(path) || is_leaf(path)) {
    leaves.push_back(path);
    return;
  }
  const auto [place, is_new] = entered.insert(fs::canonical(path));
  if (!is_new) return;
  for (const fs::path& entry : Entries(path)) Walk(entry, entered, is_leaf, leaves);
  entered.erase(place);
}

}  // namespace

std::vector<Job> FindModels(const fs::path& folder, const fs::path& excluded) {
  std::set<fs::path> entered;
  if (fs::weakly_canonical(excluded) != fs::canonical(folder)) entered.insert(fs::weakly_canonical(excluded));
  std::vector<fs::path> leaves;
  Walk(folder, entered, IsSavedModel, leaves);

  std::vector<Job> jobs;
  for (const fs::path& path : leaves) {
    if (!IsSavedModel(path) && !IsModelFile(path)) continue;
    const fs::path name = path == folder ? fs::canonical(folder).filename() : path.lexically_relative(folder);
    jobs.push_back({path, name.string() + ".onnx"});
  }
  return jobs;
}

std::vector<fs::path> FilesOfModel(const fs::path& model) {
  const std::string name = model.filename().string();
  std::vector<fs::path> files;
  if (IsFolder(model) || name.starts_with("saved_model.pb") || name.ends_with(".json")) {
    // Weights may lie anywhere under a TF.js model's folder.
    std::set<fs::path> entered;
    Walk(
        IsFolder(model) ? model : fs::absolute(model).parent_path(), entered, [](const fs::path&) { return false; },
        files);
  } else if (name.ends_with(".meta") || name.ends_with(".index") || !fs::exists(model)) {
    const std::string prefix = (fs::exists(model) ? model.stem().string() : name) + ".";
    if (IsFolder(fs::absolute(model).parent_path())) files = Entries(model.parent_path());
    std::erase_if(files, [&](const fs::path& file) { return !file.filename().string().starts_with(prefix); });
  } else {
    files = {model};
  }
  // The outputs may lie among the models.
  std::erase_if(files, [](const fs::path& file) {
    std::error_code broken_link;
    return !fs::is_regular_file(file, broken_link) || file.extension() == ".onnx" || file.stem().extension() == ".onnx";
  });
  return files;
}

}  // namespace tf2onnx::cli
