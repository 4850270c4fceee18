#include "cli/batch/state.h"

#include <absl/strings/str_format.h>

#include <algorithm>

#include "cli/fingerprint.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/verify/session.h"
#include "export/output_file.h"
#include "export/replace_model.h"
#include "import/input_files.h"
#include "import/model_files.h"
#include "import/search.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kStateVersion = 2;
constexpr const char* kStateFolder = ".tf2onnx-cpp";

// FNV-1a, which unlike std::hash is the same in every release.
std::string RecordName(std::string_view output) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : output) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return absl::StrFormat("%016x.json", hash);
}

fs::path PathIn(const Json& text) { return Unescaped(text.get<std::string>()); }

}  // namespace

fs::path RecordPathOf(const Job& job, const fs::path& output_folder) {
  return output_folder / kStateFolder / RecordName(job.output);
}

JobState::JobState(const Job& job, const fs::path& output_folder, bool verifies)
    : model_folder_(fs::absolute(ArchiveOnPath(job.model).value_or(job.model)).parent_path()),
      output_(output_folder / job.output),
      record_(RecordPathOf(job, output_folder)) {
  static const std::string converter = absl::StrCat(TF2ONNX_VERSION, " ", Fingerprint("/proc/self/exe"));
  Json arguments = Json::array();
  for (const std::string& argument : job.arguments) arguments.push_back(Escaped(argument));
  // The same path can come to lead to other files, such as a newer version's, while the old ones stay as they were.
  Json leads_to = Json::array();
  for (const std::string& file : FilesOfModel(job.model)) {
    leads_to.push_back(Escaped(fs::absolute(file).lexically_relative(model_folder_)));
  }
  job_ = {{"converter", converter}, {"arguments", arguments}, {"leads_to", leads_to}};
  if (!verifies) return;
  verified_with_ = {{"onnxruntime", OnnxRuntimeVersion()},
                    {"sample", job.sample.empty() ? "" : Fingerprint(job.sample)}};
}

bool JobState::IsCurrent(const Json& saved) const {
  if (saved.at("version") != kStateVersion || saved.at("job") != job_) return false;
  if (!verified_with_.is_null() && Member(saved, "verified_with") != verified_with_) return false;
  const Json& outputs = saved.at("outputs");
  if (outputs.at("model") != Fingerprint(output_)) return false;
  if (outputs.contains("data") && outputs["data"] != Fingerprint(DataPathOf(output_))) return false;
  return std::ranges::all_of(saved.at("report").at("sources"), [&](const Json& source) {
    // The models may have moved as a whole, as when CI checks them out in another place.
    const fs::path relative = PathIn(source.at("path")).lexically_relative(PathIn(saved.at("model_folder")));
    return source.at("fingerprint") == Fingerprint(model_folder_ / relative);
  });
}

std::optional<Json> JobState::EarlierReport() const {
  try {
    const Json saved = ParseJson(InputFiles().Map(record_).view());
    return IsCurrent(saved) ? std::optional<Json>(std::in_place, saved["report"]) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;  // A missing file or a damaged record only costs a conversion.
  }
}

void JobState::Publish(const fs::path& work_folder, Json& report) const {
  ModelPaths made = {work_folder / output_.filename(), {}};
  if (report["files"].size() > 1) made.data = DataPathOf(made.model);
  // Taken before they move, since another run may replace them at once. This record then does not match, as it should.
  Json outputs = {{"model", Fingerprint(made.model)}};
  report["files"] = Json::array({output_.string()});
  if (!made.data.empty()) {
    outputs["data"] = Fingerprint(made.data);
    report["files"].push_back(DataPathOf(output_));
  }
  const fs::path record = work_folder / ".record";
  WriteTextFile(record, JsonText({{"version", kStateVersion},
                                  {"job", job_},
                                  {"verified_with", verified_with_},
                                  {"model_folder", Escaped(model_folder_)},
                                  {"outputs", outputs},
                                  {"report", report}}));
  CreateFolders(output_.parent_path());
  // The record goes first, so that a job that fails here has not replaced its model.
  fs::rename(record, record_);
  ReplaceModel(made, {output_, DataPathOf(output_)});
}

void JobState::Forget() const {
  std::error_code absent;
  fs::remove(record_, absent);
}

RunFolder::RunFolder(const fs::path& output_folder) {
  const fs::path state_folder = output_folder / kStateFolder;
  CreateFolders(state_folder);
  try {
    RemoveAbandonedFiles(state_folder);
    for (const fs::path& entry : fs::directory_iterator(state_folder)) {
      if (entry.extension() != ".work" || fs::exists(fs::path(entry).replace_extension(".tmp"))) continue;
      std::error_code removed_by_another_run;
      fs::remove_all(entry, removed_by_another_run);
    }
    path_ = fs::path(lock_.emplace(UniqueTemporaryPath(state_folder)).path()).replace_extension(".work");
  } catch (const std::system_error& failure) {
    FailToWrite(state_folder, failure.code().value());
  }
}

RunFolder::~RunFolder() {
  std::error_code left_for_the_next_run;
  fs::remove_all(path_, left_for_the_next_run);
}

}  // namespace tf2onnx::cli
