#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/batch/job.h"
#include "export/temporary_file.h"

namespace tf2onnx::cli {

// The file that holds a job's state.
std::filesystem::path RecordPathOf(const Job& job, const std::filesystem::path& output_folder);

// What a batch remembers of one model, in OUTPUT_DIR/.tf2onnx-cpp/. Each model has a file of its own, so that shards
// can share the folder, and a killed run keeps what it finished.
class JobState {
 public:
  JobState(const Job& job, const std::filesystem::path& output_folder, bool verifies);

  // The earlier report, if the model, its options, the converter and the outputs are all as they were then. If this run
  // verifies, that one must have done so too, with the same sample and runtime.
  std::optional<Json> EarlierReport() const;
  // Moves the model that `convert` wrote in `work_folder` into place, puts its new paths in `report`, and records it.
  void Publish(const std::filesystem::path& work_folder, Json& report) const;
  // Keeps the next run from skipping the model.
  void Forget() const;

 private:
  bool IsCurrent(const Json& saved) const;

  std::filesystem::path model_folder_;
  std::filesystem::path output_;
  std::filesystem::path record_;
  Json job_;            // What is known before converting.
  Json verified_with_;  // Null unless this run verifies.
};

// A hidden folder that belongs to one run, so that runs that share an output folder cannot take each other's files.
// Creating it removes those of killed runs.
class RunFolder {
 public:
  explicit RunFolder(const std::filesystem::path& output_folder);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::optional<TemporaryFile> lock_;  // NAME.tmp exists for as long as NAME.work is in use.
  std::filesystem::path path_;
};

}  // namespace tf2onnx::cli
