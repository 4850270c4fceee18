#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "job.h"

namespace tf2onnx::cli {

// What a batch remembers of one model, in OUTPUT_DIR/.tf2onnx-cpp/. Each model has a file of its own, so that shards
// can share the folder, and a killed run keeps what it finished.
class JobState {
 public:
  // Reads the model's files, to tell later whether they have changed.
  JobState(const Job& job, const std::filesystem::path& output_folder);

  // The earlier report, if the model, its options, the converter and the outputs are all as they were then.
  std::optional<Json> EarlierReport() const;

  // An empty, hidden folder for the conversion to write in.
  std::filesystem::path PrepareWorkFolder() const;
  const std::filesystem::path& work_folder() const { return work_folder_; }
  // Moves the files that `report` lists into place, rewrites their paths in it, and records the success.
  void Publish(Json& report) const;

 private:
  Json Saved() const;

  std::filesystem::path target_folder_;
  std::filesystem::path record_;
  std::filesystem::path work_folder_;
  Json sources_;
};

}  // namespace tf2onnx::cli
