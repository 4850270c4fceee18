#pragma once

#include <functional>

#include "cli/batch/job.h"

namespace tf2onnx::cli {

struct RunnerOptions {
  std::filesystem::path output_folder;
  int processes = 0;  // One per core if 0.
  int timeout_seconds = 0;
  int memory_megabytes = 0;
  bool force = false;
  bool verifies = false;
  bool is_strict = false;
};

// Converts each model that has changed, in a process of its own. Calls `on_done` with a job's index as it ends.
void RunJobs(const std::vector<Job>& jobs, const RunnerOptions& options,
             const std::function<void(size_t index, Outcome)>& on_done);

}  // namespace tf2onnx::cli
