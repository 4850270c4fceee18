#pragma once

#include <optional>
#include <string>

#include "export/export.h"
#include "export/temporary_file.h"

namespace tf2onnx::cli {

// A file from which a runtime can load a model that has not been published yet.
class LoadableModel {
 public:
  explicit LoadableModel(const StagedModel& staged);

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::optional<TemporaryFile> copy_;  // Refers to the data file by its temporary name.
};

}  // namespace tf2onnx::cli
