#include "import/search.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include "import/fields.h"
#include "import/graph_proto.h"
#include "import/sniff.h"
#include "import/text_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr size_t kMostFoldersSearched = 100'000;

// For a folder that holds a model in several formats.
constexpr std::array kPreferredFormats = {ModelFormat::kSavedModel, ModelFormat::kKeras,      ModelFormat::kTfJs,
                                          ModelFormat::kTfLite,     ModelFormat::kCheckpoint, ModelFormat::kGraphDef};

bool IsSavedModelName(std::string_view name) { return name == "saved_model.pb" || name == "saved_model.pbtxt"; }

bool HasExtension(std::string_view name, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](std::string_view end) { return absl::EndsWithIgnoreCase(name, end); });
}

// These belong to a model, and look like one.
bool IsCompanionName(std::string_view name) {
  return HasExtension(name, {".weights.h5"}) || name == "fingerprint.pb" || name == "keras_metadata.pb" ||
         name == "tfhub_module.pb";
}

// Whether the name says that the file is a model of this format. Two names are also common on other files.
bool IsNamedAs(ModelFormat format, const Folder& folder, const std::string& name) {
  if (FormatByName(folder, name) != format) return false;
  if (name == "config.json") {
    return folder.HasFile("model.weights.h5") || absl::StrContains(folder.Peek(name).view(), "\"class_name\"");
  }
  // Label maps and servers' settings.
  if (format == ModelFormat::kGraphDef && HasExtension(name, {".pbtxt"})) {
    return folder.KindOf(name) == FileKind::kGraphDef;
  }
  return true;
}

// By its contents. A data set beside the model is seldom read further than its start.
ModelFormat FormatOfFile(const Folder& folder, const std::string& name) {
  const FileKind kind = folder.KindOf(name);
  if (kind == FileKind::kUnknown || kind == FileKind::kArchive) return ModelFormat::kDetect;
  return FormatByContents(folder.Peek(name).view());
}

bool IsArchiveName(const Folder& folder, const std::string& name) {
  if (HasExtension(name, {".zip", ".task", ".tar", ".tgz", ".tbz2", ".txz", ".tzst"})) return true;
  if (!HasExtension(name, {".gz", ".bz2", ".xz", ".zst"})) return false;
  const std::string inner = WithoutExtension(name);
  return HasExtension(inner, {".tar"}) || FormatByName(folder, inner) != ModelFormat::kDetect;
}

// The checkpoint that a training folder's state file names. It records a path on the machine that did the training.
std::optional<std::string> LatestCheckpoint(const Folder& folder) {
  if (!folder.HasFile("checkpoint")) return std::nullopt;
  const std::string path = folder.PathOf("checkpoint");
  const Bytes state = AsBinaryProto(folder.Read("checkpoint"), "CheckpointState", path);
  const std::string prefix =
      BaseName(Reading(path, [&] { return DataField(state.view(), fields::checkpoint_state::kLatestPath); }));
  return prefix.empty() ? std::nullopt : std::optional(prefix);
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

// Of the checkpoints with a graph, which are `prefixes`, and those with weights alone.
std::optional<std::string> HighestStep(const std::vector<std::string>& files, std::vector<std::string> prefixes) {
  for (const std::string& name : files) {
    if (name.ends_with(".index")) prefixes.push_back(WithoutExtension(name));
  }
  return HighestNumbered(prefixes);
}

// The models of one format that lie directly in a folder.
std::vector<Candidate> ModelsIn(const Folder& folder, const std::vector<std::string>& files, ModelFormat format) {
  std::vector<Candidate> found;
  std::vector<std::string> stems;
  for (const std::string& name : files) {
    if (!IsNamedAs(format, folder, name)) continue;
    if (IsSavedModelName(name)) return {{folder, name}};
    found.push_back({folder, name});
    stems.push_back(WithoutExtension(name));
  }
  if (format != ModelFormat::kCheckpoint || found.empty()) return found;

  std::optional<std::string> latest = LatestCheckpoint(folder);
  if (!latest) latest = HighestStep(files, stems);
  if (latest && folder.HasFile(*latest + ".meta")) return {{folder, *latest + ".meta"}};
  if (latest && !folder.HasFile(*latest + ".index") && !folder.HasFile(*latest)) {
    Unreadable("cannot read ", Quoted(folder.path()), ": its file 'checkpoint' names ", Quoted(*latest),
               ", which is not there. To convert another checkpoint, name its graph, such as ",
               Quoted(folder.PathOf(HighestNumbered(stems).value_or(stems[0]) + ".meta")));
  }
  // Training loops often write the graph only with their first checkpoint.
  const std::optional<std::string> graph = stems.size() == 1 ? stems[0] : HighestNumbered(stems);
  if (graph) return {{folder, *graph + ".meta", latest.value_or("")}};
  return found;
}

// Versions in a TF Serving folder are numbers, and the highest is the one served.
bool IsVersion(const Folder& folder) {
  uint64_t version = 0;
  return absl::SimpleAtoi(BaseName(folder.path()), &version);
}

void KeepLatestVersion(std::vector<Candidate>& candidates) {
  std::vector<std::string> folders;
  for (const Candidate& candidate : candidates) {
    if (!IsVersion(candidate.folder)) return;
    if (!folders.empty() && folders.back() == candidate.folder.path()) return;
    folders.push_back(candidate.folder.path());
  }
  if (const std::optional<std::string> latest = HighestNumbered(folders)) {
    std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.folder.path() != *latest; });
  }
}

[[noreturn]] void RejectFolder(const Folder& folder, std::error_code error) {
  Unreadable("cannot read the folder ", Quoted(folder.path()), ": ", error.message());
}

struct ListedFolder {
  Folder folder;
  Folder::Listing listing;
};

// A tree of folders, one depth at a time.
class FolderLevels {
 public:
  explicit FolderLevels(const Folder& root) : root_path_(root.path()) { Add(root); }

  const std::vector<ListedFolder>& current() const { return current_; }
  const std::vector<ListedFolder>& unreadable() const { return unreadable_; }

  void Descend() {
    const std::vector<ListedFolder> parents = std::exchange(current_, {});
    for (const ListedFolder& parent : parents) visited_.insert(parent.folder.RealPath());
    for (const ListedFolder& parent : parents) {
      for (const std::string& name : parent.listing.folders) Add(parent.folder.Subfolder(name));
    }
  }

 private:
  void Add(const Folder& folder) {
    if (!visited_.empty() && visited_.contains(folder.RealPath())) return;  // A link that leads back up.
    if (++count_ > kMostFoldersSearched) {
      Unreadable("cannot read ", Quoted(root_path_), ": found no model in the first ", kMostFoldersSearched,
                 " folders under it, which is the limit. Name the model's own folder");
    }
    Folder::Listing listing = folder.List();
    (listing.error ? unreadable_ : current_).push_back({folder, std::move(listing)});
  }

  std::string root_path_;
  std::vector<ListedFolder> current_;
  std::vector<ListedFolder> unreadable_;
  std::set<std::string> visited_;
  size_t count_ = 0;
};

// An older version is no substitute for one that cannot be read, or whose export did not finish.
void CheckNoLaterVersion(const std::vector<Candidate>& found, const FolderLevels& levels) {
  const Folder& chosen = found[0].folder;
  const auto is_later = [&](const Folder& folder) {
    return HighestNumbered({chosen.path(), folder.path()}).value_or(chosen.path()) != chosen.path();
  };
  for (const auto& [folder, listing] : levels.unreadable()) {
    if (is_later(folder)) RejectFolder(folder, listing.error);
  }
  if (found.size() > 1 || !IsVersion(chosen)) return;
  for (const auto& [folder, listing] : levels.current()) {
    if (!is_later(folder)) continue;
    Unreadable("cannot read ", Quoted(folder.path()), ": this later version has no ", Quoted(found[0].name),
               ". To convert the older version, name its folder, ", Quoted(chosen.path()));
  }
}

// The models nearest the top whose names tell their format.
std::vector<Candidate> SearchByName(FolderLevels& levels, ModelFormat wanted) {
  for (; !levels.current().empty(); levels.Descend()) {
    for (const ModelFormat format : kPreferredFormats) {
      if (wanted != ModelFormat::kDetect && wanted != format) continue;
      std::vector<Candidate> found;
      for (const auto& [folder, listing] : levels.current()) {
        for (Candidate& model : ModelsIn(folder, listing.files, format)) found.push_back(std::move(model));
      }
      KeepLatestVersion(found);
      if (found.empty()) continue;
      CheckNoLaterVersion(found, levels);
      return found;
    }
  }
  return {};
}

// Archives, and models with unusual names. This opens every file, so it descends only into a folder's only subfolder.
std::vector<Candidate> SearchByContents(const Folder& root, ModelFormat wanted) {
  for (FolderLevels levels(root); levels.current().size() == 1; levels.Descend()) {
    const auto& [folder, listing] = levels.current()[0];
    std::vector<Candidate> found;
    std::vector<Candidate> preferred;
    for (const std::string& name : listing.files) {
      if (!IsModelFile(folder, name)) continue;
      found.push_back({folder, name});
      const ModelFormat format = FormatOfFile(folder, name);
      if (format != ModelFormat::kDetect && (wanted == ModelFormat::kDetect || format == wanted)) {
        preferred.push_back({folder, name});
      }
    }
    if (!found.empty()) return preferred.empty() ? found : preferred;
  }
  return {};
}

// An archive under any name, or a file that the reader can say something definite about.
bool IsWorthOpening(FileKind kind) {
  return kind == FileKind::kArchive || kind == FileKind::kOnnx || kind == FileKind::kPickle ||
         kind == FileKind::kTable || kind == FileKind::kHdf5;
}

[[noreturn]] void RejectMissingFile(const Folder& folder, const std::string& name) {
  Folder::Listing listing = folder.List();
  listing.files.insert(listing.files.end(), listing.folders.begin(), listing.folders.end());
  const std::vector<std::string> nearest = NearestNames(name, listing.files, 3);
  Unreadable("cannot read ", Quoted(folder.PathOf(name)), ": no such file or folder",
             nearest.empty() ? "" : ". The nearest names there are ", QuotedList(nearest));
}

// A path that goes on past the file `name` leads into an archive.
Candidate MemberOf(const Folder& folder, const std::string& name, const std::string& member) {
  if (folder.KindOf(name) != FileKind::kArchive) {
    Unreadable("cannot read ", Quoted(absl::StrCat(folder.PathOf(name), "/", member)), ": ", Quoted(name),
               " is neither a folder nor an archive");
  }
  return {.folder = folder, .name = name, .member = member};
}

// `name` is a file or a checkpoint's prefix. Empty if it is neither.
std::vector<Candidate> ModelsNamed(const Folder& folder, const std::string& name, ModelFormat wanted) {
  const std::string prefix = PrefixOfWeights(name).value_or(name);
  const bool exists = folder.HasFile(name);
  if (exists && name == "checkpoint" && folder.KindOf(name) == FileKind::kCheckpointState) {
    return ModelsUnder(folder, wanted == ModelFormat::kDetect ? ModelFormat::kCheckpoint : wanted);
  }
  const bool is_checkpoint = wanted == ModelFormat::kCheckpoint || prefix != name || !exists;
  if (is_checkpoint && folder.HasFile(prefix + ".meta")) return {{folder, prefix + ".meta"}};
  if (is_checkpoint && folder.HasFile(prefix + ".index")) {
    std::error_code error;
    if (prefix == "variables" && std::filesystem::exists(folder.PathOf("../saved_model.pb"), error)) {
      Unreadable("cannot read ", Quoted(folder.PathOf(name)),
                 ": it holds only the weights of a SavedModel. Give the folder with saved_model.pb to --saved-model");
    }
    RejectWeightsOnly(folder.PathOf(name));
  }
  if (exists) return {{folder, name}};
  return {};
}

}  // namespace

std::vector<Candidate> ModelsAt(const std::string& path, ModelFormat wanted,
                                const std::shared_ptr<InputFiles>& inputs) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return ModelsUnder(Folder(path, inputs), wanted);

  const std::string file = ArchiveOnPath(path).value_or(path);
  const size_t name_start = file.rfind('/') + 1;
  const Folder folder(file.substr(0, name_start), inputs);
  const std::string name = file.substr(name_start);
  if (file != path) return {MemberOf(folder, name, path.substr(file.size() + 1))};
  if (std::vector<Candidate> found = ModelsNamed(folder, name, wanted); !found.empty()) return found;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path, error))) RejectMissingFile(folder, name);
  return {{folder, name}};
}

std::vector<Candidate> ModelsAtMember(const Folder& archive, const std::string& member, ModelFormat wanted) {
  std::string rest = ContainedPath(member);
  if (rest.empty() && ContainedPath("x/" + member) != "x") RejectMissingFile(archive, member);
  Folder folder = archive;
  while (!rest.empty()) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    if (!rest.empty() && folder.HasFile(name)) return {MemberOf(folder, name, rest)};
    const Folder::Listing inside = folder.Subfolder(name).List();
    if (inside.files.empty() && inside.folders.empty() && inside.hidden.empty()) {
      std::vector<Candidate> found = rest.empty() ? ModelsNamed(folder, name, wanted) : std::vector<Candidate>();
      if (found.empty()) RejectMissingFile(folder, name);
      return found;
    }
    folder = folder.Subfolder(name);
  }
  return ModelsUnder(folder, wanted);
}

std::optional<std::string> ArchiveOnPath(const std::string& path) {
  std::error_code error;
  for (size_t slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (std::filesystem::is_regular_file(path.substr(0, slash), error)) return path.substr(0, slash);
  }
  return std::nullopt;
}

std::vector<Candidate> ModelsUnder(const Folder& root, ModelFormat wanted) {
  FolderLevels levels(root);
  std::vector<Candidate> found = SearchByName(levels, wanted);
  // A model of another format gets a message that names the right flag.
  if (found.empty() && wanted != ModelFormat::kDetect) {
    FolderLevels again(root);
    found = SearchByName(again, ModelFormat::kDetect);
  }
  if (found.empty()) found = SearchByContents(root, wanted);
  if (!found.empty()) return found;
  for (const auto& [folder, listing] : levels.unreadable()) RejectFolder(folder, listing.error);

  const Folder::Listing listing = root.List();
  std::vector<std::string> names = listing.files;
  for (const std::string& name : names) {
    if (name.ends_with(".index")) RejectWeightsOnly(root.PathOf(WithoutExtension(name)));
  }
  if (names.size() == 1 && listing.folders.empty() && IsWorthOpening(root.KindOf(names[0]))) return {{root, names[0]}};
  for (const std::string& name : listing.folders) names.push_back(name + "/");
  const bool is_saved_model = wanted == ModelFormat::kSavedModel || std::ranges::count(names, "variables/") > 0;
  Unreadable("cannot read ", Quoted(root.path()), ": found no ",
             is_saved_model ? "saved_model.pb" : "saved_model.pb or other model", " in it. ",
             names.empty() ? "It is empty" : "It holds only ", QuotedList(names));
}

bool IsModelFile(const Folder& folder, const std::string& name) {
  if (IsCompanionName(name)) return false;
  ModelFormat format = ModelFormat::kDetect;
  try {
    format = FormatByName(folder, name);
    if (IsArchiveName(folder, name) || (format != ModelFormat::kDetect && IsNamedAs(format, folder, name))) return true;
    return FormatOfFile(folder, name) != ModelFormat::kDetect;
  } catch (const Error&) {
    return format != ModelFormat::kDetect;  // It cannot be read, so its name decides.
  }
}

ModelFormat FormatByName(const Folder& folder, std::string_view name) {
  if (IsSavedModelName(name) || name == "saved_model.cpb") return ModelFormat::kSavedModel;
  if (name == "config.json" && folder.HasFile("metadata.json")) return ModelFormat::kKeras;
  if (IsCompanionName(name)) return ModelFormat::kDetect;
  if (HasExtension(name, {".keras", ".h5", ".hdf5"})) return ModelFormat::kKeras;
  if (absl::EqualsIgnoreCase(name, "model.json")) return ModelFormat::kTfJs;
  if (HasExtension(name, {".tflite"})) return ModelFormat::kTfLite;
  if (name.ends_with(".meta")) return ModelFormat::kCheckpoint;
  if (HasExtension(name, {".pb", ".pbtxt"})) return ModelFormat::kGraphDef;
  return ModelFormat::kDetect;
}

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

}  // namespace tf2onnx
