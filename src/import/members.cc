#include "import/members.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "import/archive.h"
#include "import/input_files.h"
#include "import/search.h"
#include "import/sniff.h"
#include "support/error.h"

namespace tf2onnx {
namespace {

// Each may unpack to a gigabyte. Any further archive inside is taken for one model.
constexpr int kMostOpenedArchives = 16;

using Paths = std::vector<std::string>;

std::vector<Candidate> ModelsAtAnyDepth(const Folder& root) {
  std::vector<Candidate> found;
  for (std::vector<Folder> pending = {root}; !pending.empty();) {
    const Folder folder = std::move(pending.back());
    pending.pop_back();
    const Folder::Listing listing = folder.List();
    bool is_saved_model = false;
    for (const std::string& name : listing.files) {
      if (!IsModelFile(folder, name)) continue;
      if (FormatByName(folder, name) == ModelFormat::kSavedModel && std::exchange(is_saved_model, true)) continue;
      found.push_back({folder, name});
    }
    for (const std::string& name : listing.folders) {
      const bool is_part = is_saved_model && (name == "variables" || name == "assets" || name == "assets.extra");
      if (!is_part) pending.push_back(folder.Subfolder(name));
    }
  }
  return found;
}

// The path of the model that `convert` takes from this archive, if there is one.
std::string DefaultModel(const Folder& archive) {
  try {
    const std::vector<Candidate> nearest = ModelsUnder(archive, ModelFormat::kDetect);
    return nearest.size() == 1 ? nearest[0].path() : "";
  } catch (const Error&) {
    return {};
  }
}

Paths ModelsIn(const Candidate& file, int depth, int& opened) {
  const std::string path = file.path();
  try {
    // A .keras file is one model, and large.
    if (depth > kDeepestArchive || FormatByName(file.folder, file.name) != ModelFormat::kDetect) return {path};
    const Bytes contents = file.folder.Read(file.name);
    if (Sniff(contents.view()) != FileKind::kArchive || ++opened > kMostOpenedArchives) return {path};
    const Folder archive(path, Unpack(contents, path));
    if (IsOneCompressedFile(archive, file.name)) return {path};

    const std::string default_model = DefaultModel(archive);
    Paths paths;
    for (const Candidate& member : ModelsAtAnyDepth(archive)) {
      for (const std::string& model : ModelsIn(member, depth + 1, opened))
        paths.push_back(model == default_model ? path : model);
    }
    std::ranges::sort(paths);
    return paths.empty() ? Paths{path} : paths;
  } catch (const Error&) {
    return {path};  // Its conversion will say why.
  }
}

}  // namespace

bool IsArchiveFile(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return false;
  const size_t name_start = path.rfind('/') + 1;
  try {
    return Folder(path.substr(0, name_start)).KindOf(path.substr(name_start)) == FileKind::kArchive;
  } catch (const Error&) {
    return false;
  }
}

Paths ModelsInArchive(const std::string& path) {
  const size_t name_start = path.rfind('/') + 1;
  int opened = 0;
  return ModelsIn({Folder(path.substr(0, name_start)), path.substr(name_start)}, 1, opened);
}

}  // namespace tf2onnx
