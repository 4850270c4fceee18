#include "import/locate.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "import/archive.h"
#include "import/fields.h"
#include "import/graph_proto.h"
#include "import/sniff.h"
#include "import/text_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr int kDeepestSearch = 4;
constexpr size_t kMostFoldersSearched = 1000;
constexpr int kDeepestArchive = 2;  // A .keras file inside a download.

struct FormatNames {
  ModelFormat format;
  std::string_view description;
  std::string_view flag;
};

// In order of preference, for a folder that holds a model in several formats.
constexpr std::array<FormatNames, 6> kFormats{{
    {ModelFormat::kSavedModel, "a SavedModel", "--saved-model"},
    {ModelFormat::kKeras, "a Keras model", "--keras"},
    {ModelFormat::kTfJs, "a TF.js model", "--tfjs"},
    {ModelFormat::kTfLite, "a TFLite model", "--tflite"},
    {ModelFormat::kCheckpoint, "a TF1 checkpoint", "--checkpoint"},
    {ModelFormat::kGraphDef, "a GraphDef", "--graphdef"},
}};

const FormatNames& NamesOf(ModelFormat format) {
  return *std::find_if(kFormats.begin(), kFormats.end(), [&](const auto& names) { return names.format == format; });
}

bool IsSavedModelName(std::string_view name) { return name == "saved_model.pb" || name == "saved_model.pbtxt"; }

// The format that a file's name suggests, or kDetect.
ModelFormat FormatByName(const Folder& folder, std::string_view name) {
  if (IsSavedModelName(name) || name == "saved_model.cpb") return ModelFormat::kSavedModel;
  if (name == "config.json" && folder.HasFile("metadata.json")) return ModelFormat::kKeras;
  if (name.ends_with(".weights.h5") || name == "fingerprint.pb" || name == "keras_metadata.pb") {
    return ModelFormat::kDetect;
  }
  if (name.ends_with(".keras") || name.ends_with(".h5") || name.ends_with(".hdf5")) return ModelFormat::kKeras;
  if (name == "model.json") return ModelFormat::kTfJs;
  if (name.ends_with(".tflite")) return ModelFormat::kTfLite;
  if (name.ends_with(".meta")) return ModelFormat::kCheckpoint;
  if (name.ends_with(".pb") || name.ends_with(".pbtxt")) return ModelFormat::kGraphDef;
  return ModelFormat::kDetect;
}

std::string WithoutExtension(const std::string& name) { return name.substr(0, name.rfind('.')); }

// The prefix of the checkpoint whose index or data shard is called `name`.
std::optional<std::string> PrefixOfWeights(const std::string& name) {
  std::string prefix = WithoutExtension(name);
  const std::string_view extension = std::string_view(name).substr(prefix.size());
  if (extension == ".index" || (extension.starts_with(".data-") && absl::StrContains(extension, "-of-"))) return prefix;
  return std::nullopt;
}

[[noreturn]] void RejectWeightsOnly(const std::string& path) {
  Unreadable("cannot read ", Quoted(path),
             ": this checkpoint holds only weights, and has no graph (.meta file). Build the model in Python, load the "
             "weights into it, and export a SavedModel");
}

// The checkpoint that a training folder's state file names. It records a path on the machine that did the training.
std::optional<std::string> LatestCheckpoint(const Folder& folder) {
  if (!folder.HasFile("checkpoint")) return std::nullopt;
  const std::string path = folder.PathOf("checkpoint");
  const Bytes state = AsBinaryProto(folder.Read("checkpoint"), "CheckpointState", path);
  const std::string prefix =
      BaseName(Reading(path, [&] { return DataField(state.view(), fields::checkpoint_state::kLatestPath); }));
  return folder.HasFile(prefix + ".index") ? std::optional(prefix) : std::nullopt;
}

// Of names that differ only in a last number, the one where it is highest: "ckpt-10" rather than "ckpt-9".
std::optional<std::string> HighestNumbered(const std::vector<std::string>& names) {
  std::optional<std::string> best;
  std::string_view stem;
  uint64_t highest = 0;
  for (const std::string_view name : names) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    uint64_t number = 0;
    if (!absl::SimpleAtoi(name.substr(digits), &number) || (best && name.substr(0, digits) != stem))
      return std::nullopt;
    stem = name.substr(0, digits);
    if (!best || number > highest) {
      best = name;
      highest = number;
    }
  }
  return best;
}

struct Candidate {
  Folder folder;
  std::string name;
  std::string checkpoint_prefix{};
};

// The models of one format that lie directly in a folder.
std::vector<Candidate> ModelsIn(const Folder& folder, const std::vector<std::string>& files, ModelFormat format) {
  std::vector<Candidate> found;
  std::vector<std::string> stems;
  for (const std::string& name : files) {
    if (FormatByName(folder, name) != format) continue;
    if (IsSavedModelName(name)) return {{folder, name}};
    // Label maps and servers' settings share this extension.
    if (name.ends_with(".pbtxt") && Sniff(folder.ReadAsIs(name).view()) != FileKind::kGraphDef) continue;
    found.push_back({folder, name});
    stems.push_back(WithoutExtension(name));
  }
  if (format != ModelFormat::kCheckpoint || found.empty()) return found;

  const std::optional<std::string> latest = LatestCheckpoint(folder);
  if (latest && folder.HasFile(*latest + ".meta")) return {{folder, *latest + ".meta"}};
  // Training loops often write the graph only with their first checkpoint.
  const std::optional<std::string> graph = stems.size() == 1 ? stems[0] : HighestNumbered(stems);
  if (graph) return {{folder, *graph + ".meta", latest.value_or("")}};
  return found;
}

// Versions in a TF Serving folder are numbers, and the highest is the one served.
void KeepLatestVersion(std::vector<Candidate>& candidates) {
  std::vector<std::string> folders;
  for (const Candidate& candidate : candidates) {
    uint64_t version = 0;
    if (!absl::SimpleAtoi(BaseName(candidate.folder.path()), &version)) return;
    if (!folders.empty() && folders.back() == candidate.folder.path()) return;
    folders.push_back(candidate.folder.path());
  }
  if (const std::optional<std::string> latest = HighestNumbered(folders)) {
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.folder.path() != *latest; });
  }
}

// The models nearest to `root`.
std::vector<Candidate> Search(const Folder& root, ModelFormat wanted) {
  std::vector<Folder> level{root};
  for (int depth = 0; depth <= kDeepestSearch; ++depth) {
    std::vector<Folder::Listing> listings;
    std::vector<Folder> next_level;
    for (const Folder& folder : level) {
      listings.push_back(folder.List());
      for (const std::string& name : listings.back().folders) {
        if (next_level.size() < kMostFoldersSearched) next_level.push_back(folder.Subfolder(name));
      }
    }
    for (const FormatNames& names : kFormats) {
      if (wanted != ModelFormat::kDetect && wanted != names.format) continue;
      std::vector<Candidate> found;
      for (size_t i = 0; i < level.size(); ++i) {
        for (Candidate& model : ModelsIn(level[i], listings[i].files, names.format)) found.push_back(std::move(model));
      }
      KeepLatestVersion(found);
      if (!found.empty()) return found;
    }
    level = std::move(next_level);
  }
  return {};
}

ModelFormat FormatOf(FileKind kind, const Candidate& file, ModelFormat wanted) {
  const std::string path = file.folder.PathOf(file.name);
  const ModelFormat by_name = FormatByName(file.folder, file.name);
  switch (kind) {
    case FileKind::kGraphDef:
      return ModelFormat::kGraphDef;
    case FileKind::kMetaGraph:
      return ModelFormat::kCheckpoint;
    case FileKind::kSavedModel:
      return ModelFormat::kSavedModel;
    case FileKind::kTfLite:
      return ModelFormat::kTfLite;
    case FileKind::kHdf5:
      return ModelFormat::kKeras;
    case FileKind::kJson:
      return by_name == ModelFormat::kKeras || wanted == ModelFormat::kKeras ? ModelFormat::kKeras : ModelFormat::kTfJs;
    case FileKind::kOnnx:
      Unreadable("cannot read ", Quoted(path), ": it is already an ONNX model");
    case FileKind::kPickle:
      Unreadable("cannot read ", Quoted(path),
                 ": it is a Python pickle, such as PyTorch writes, not a TensorFlow model");
    case FileKind::kTable:
      RejectWeightsOnly(path);
    default:
      break;
  }
  // The format's own reader can say best what is wrong with the file.
  if (wanted != ModelFormat::kDetect) return wanted;
  if (by_name != ModelFormat::kDetect) return by_name;
  Unreadable("cannot read ", Quoted(path),
             ": it is not a SavedModel, GraphDef, checkpoint, TFLite, TF.js or Keras model, or its start is corrupt");
}

class Locator {
 public:
  Locator(ModelFormat wanted, Diagnostics& diagnostics) : wanted_(wanted), diagnostics_(diagnostics) {}

  ModelFile FromPath(const std::string& path) {
    std::error_code error;
    if (std::filesystem::is_directory(path, error)) return FromFolder(Folder(path));

    const size_t name_start = path.rfind('/') + 1;
    const Folder folder(path.substr(0, name_start));
    const std::string name = path.substr(name_start);
    const std::string prefix = PrefixOfWeights(name).value_or(name);
    const bool is_checkpoint = wanted_ == ModelFormat::kCheckpoint || prefix != name || !folder.HasFile(name);
    if (is_checkpoint && folder.HasFile(prefix + ".meta")) return FromFile({folder, prefix + ".meta"});
    if (is_checkpoint && folder.HasFile(prefix + ".index")) {
      if (prefix == "variables" && std::filesystem::exists(folder.PathOf("../saved_model.pb"), error)) {
        Unreadable("cannot read ", Quoted(path),
                   ": it holds only the weights of a SavedModel. Give the folder with saved_model.pb to --saved-model");
      }
      RejectWeightsOnly(path);
    }
    if (!std::filesystem::exists(std::filesystem::symlink_status(path, error))) {
      const std::vector<std::string> files = folder.List().files;
      const std::vector<std::string> nearest = NearestNames(name, files, 3);
      Unreadable("cannot read ", Quoted(path), ": ",
                 error == std::errc::permission_denied ? "permission denied" : "no such file or folder",
                 nearest.empty() ? "" : ". The nearest names there are ", QuotedList(nearest));
    }
    return FromFile({folder, name});
  }

 private:
  ModelFile FromFolder(const Folder& folder) {
    std::vector<Candidate> found = Search(folder, wanted_);
    // A model of another format gets a message that names the right flag.
    if (found.empty() && wanted_ != ModelFormat::kDetect) found = Search(folder, ModelFormat::kDetect);
    if (found.empty()) return FromFolderOfOtherNames(folder);
    if (found.size() > 1) {
      std::vector<std::string> paths;
      paths.reserve(found.size());
      for (const Candidate& candidate : found) paths.push_back(candidate.folder.PathOf(candidate.name));
      UsageError(Quoted(folder.path()), " holds several models. Name one of them: ", QuotedList(paths));
    }
    const Candidate& model = found[0];
    if (model.folder.path() != folder.path() || model.name.ends_with(".meta")) {
      diagnostics_.Note(absl::StrCat("using ", Quoted(model.folder.PathOf(model.name))));
    }
    if (!model.checkpoint_prefix.empty()) {
      diagnostics_.Note(absl::StrCat("using the weights of the latest checkpoint, ", Quoted(model.checkpoint_prefix)));
    }
    return FromFile(model);
  }

  ModelFile FromFolderOfOtherNames(const Folder& folder) {
    const Folder::Listing listing = folder.List();
    std::vector<std::string> json_files;
    for (const std::string& name : listing.files) {
      if (name.ends_with(".index")) RejectWeightsOnly(folder.PathOf(WithoutExtension(name)));
      if (name.ends_with(".json")) json_files.push_back(name);
    }
    if (wanted_ == ModelFormat::kTfJs && json_files.size() == 1) return FromFile({folder, json_files[0]});
    if (listing.files.size() == 1 && listing.folders.empty()) return FromFile({folder, listing.files[0]});

    std::vector<std::string> names = listing.files;
    for (const std::string& name : listing.folders) names.push_back(name + "/");
    Unreadable("cannot read ", Quoted(folder.path()), ": found no ",
               wanted_ == ModelFormat::kSavedModel ? "saved_model.pb" : "model", " in it. ",
               names.empty() ? "It is empty" : "It holds only ", QuotedList(names));
  }

  ModelFile FromFile(const Candidate& file) {
    const std::string path = file.folder.PathOf(file.name);
    if (file.name == "saved_model.cpb") {
      Refuse(Quoted(path),
             " is a chunked SavedModel, which is not supported. Save the model without "
             "experimental_image_format, with its large constants as variables");
    }
    Bytes contents = file.folder.Read(file.name);
    FileKind kind = Sniff(contents.view());
    if (kind == FileKind::kArchive) {
      if (++archive_depth_ > kDeepestArchive) {
        Unreadable("cannot read ", Quoted(path), ": archives are nested deeper than the limit, ", kDeepestArchive);
      }
      ArchiveFiles files = Unpack(contents, path);
      if (files.size() != 1 || files.begin()->first != WithoutExtension(file.name)) {
        return FromFolder(Folder(path, std::move(files)));
      }
      contents = files.begin()->second;  // A single compressed file, whose companions lie beside it.
      kind = Sniff(contents.view());
    }
    if (contents.size() == 0) {
      Unreadable("cannot read ", Quoted(path),
                 ": the file is empty (0 bytes). Was its download or export interrupted?");
    }
    if (kind == FileKind::kCheckpointState && file.name == "checkpoint") return FromFolder(file.folder);

    const ModelFormat format = FormatOf(kind, file, wanted_);
    if (wanted_ != ModelFormat::kDetect && format != wanted_) {
      Unreadable("cannot read ", Quoted(path), ": it is ", NamesOf(format).description,
                 kind == FileKind::kHdf5 ? " (HDF5)" : "", ", not ", NamesOf(wanted_).description, ". Use ",
                 NamesOf(format).flag, " instead of ", NamesOf(wanted_).flag);
    }
    return {format, file.folder, file.name, std::move(contents),
            file.checkpoint_prefix.empty() ? WithoutExtension(file.name) : file.checkpoint_prefix};
  }

  ModelFormat wanted_;
  Diagnostics& diagnostics_;
  int archive_depth_ = 0;
};

}  // namespace

ModelFile LocateModel(const std::string& path, ModelFormat wanted, Diagnostics& diagnostics) {
  return Locator(wanted, diagnostics).FromPath(path);
}

}  // namespace tf2onnx
