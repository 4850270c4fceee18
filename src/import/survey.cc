#include "import/survey.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "import/input_files.h"
#include "import/locate.h"
#include "import/members.h"
#include "import/model_files.h"
#include "import/search.h"
#include "import/sniff.h"
#include "support/error.h"

namespace tf2onnx {
namespace {

// Only its contents tell whether an archive with an unusual name holds a model.
bool HoldsModel(const std::string& archive) {
  if (archive.ends_with(".npz")) return false;
  try {
    Diagnostics ignored;
    LocateModel(archive, ModelFormat::kDetect, std::make_shared<InputFiles>(), ignored);
    return true;
  } catch (const Error& error) {
    return error.kind() != ErrorKind::kUnreadable;  // As for several models, which the conversion will explain.
  }
}

// Training loops often write the graph only with their first checkpoint, so that no .meta file stands for the latest.
bool LatestCheckpointLacksGraph(const Folder& folder) {
  try {
    const Candidate latest = ModelsUnder(folder, ModelFormat::kCheckpoint)[0];
    return latest.folder.path() == folder.path() && !latest.checkpoint_prefix.empty();
  } catch (const Error&) {
    return false;
  }
}

class Surveyor {
 public:
  explicit Surveyor(std::string output_folder) : output_folder_(std::move(output_folder)) {}

  Survey Run(const std::string& root) {
    Enter(Folder(root));
    std::erase_if(survey_.passed_over, [&](const PassedOver& entry) { return parts_.contains(entry.path); });
    std::ranges::sort(survey_.passed_over, {}, &PassedOver::path);
    return std::move(survey_);
  }

 private:
  void Enter(const Folder& folder) {
    const std::string real_path = folder.RealPath();
    if (!ancestors_.insert(real_path).second) {
      PassOver(folder.path(), "a link to a folder above it");
      return;
    }
    const Folder::Listing listing = folder.List();
    if (listing.error) survey_.models.push_back(folder.path());
    for (const std::string& name : listing.hidden) {
      if (!name.starts_with(".tf2onnx-")) PassOver(folder.PathOf(name), "hidden");
    }
    VisitFiles(folder, listing.files);
    for (const std::string& name : listing.folders) {
      const std::string path = folder.PathOf(name);
      std::error_code absent;
      if (std::filesystem::equivalent(path, output_folder_, absent)) {
        PassOver(path, "the output folder");
      } else if (!parts_.contains(path)) {
        Enter(Folder(path));
      }
    }
    ancestors_.erase(real_path);
  }

  // Models come first, so that their weights are known as such.
  void VisitFiles(const Folder& folder, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const std::string path = folder.PathOf(name);
      if (parts_.contains(path) || !IsModelFile(folder, name)) continue;
      AddModel(FormatByName(folder, name) == ModelFormat::kSavedModel ? folder.path() : path);
    }
    if (std::ranges::count(names, "checkpoint") > 0 && LatestCheckpointLacksGraph(folder)) {
      AddModel(folder.PathOf("checkpoint"));
    }
    for (const std::string& name : names) {
      if (!parts_.contains(folder.PathOf(name))) VisitOtherFile(folder, name);
    }
  }

  void VisitOtherFile(const Folder& folder, const std::string& name) {
    const std::string path = folder.PathOf(name);
    try {
      const FileKind kind = folder.KindOf(name);
      if (kind == FileKind::kArchive && HoldsModel(path)) {
        AddModel(path);
      } else if (kind == FileKind::kOnnx) {
        PassOver(path, "an ONNX model");
      } else if (PrefixOfWeights(name) || name.ends_with(".weights.h5")) {
        PassOver(path, "weights without a graph");
      } else {
        PassOver(path, "not a model");
      }
    } catch (const Error& error) {
      PassOver(path, error.what());
    }
  }

  void AddModel(const std::string& path) {
    for (std::string& model : ModelsInArchive(path)) survey_.models.push_back(std::move(model));
    for (std::string& part : FilesOfModel(path)) parts_.insert(std::move(part));
  }

  void PassOver(std::string path, std::string reason) {
    survey_.passed_over.push_back({std::move(path), std::move(reason)});
  }

  std::string output_folder_;
  std::set<std::string> ancestors_;
  std::set<std::string> parts_;  // Of the models found so far.
  Survey survey_;
};

}  // namespace

Survey SurveyFolder(const std::string& root, const std::string& output_folder) {
  return Surveyor(output_folder).Run(root);
}

}  // namespace tf2onnx
