#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "import/json.h"

namespace tf2onnx::cli {

// One model of a batch.
struct Job {
  std::filesystem::path model;
  std::string output;                    // Relative to the output folder, and unique.
  std::vector<std::string> arguments{};  // For `convert`.
  std::set<std::string> own_flags{};     // Those that a manifest decides, even if only by turning one off.
  std::filesystem::path sample{};        // For --verify. Empty to generate inputs.
};

// The default output of a model, from its path `relative` to `folder`. An archive is a file, and the output folder may
// be the model's, so that "hands.task/detector.tflite" gives "hands.task.detector.tflite.onnx".
std::string OutputNameOf(const std::filesystem::path& folder, std::string relative);

std::vector<Job> ReadManifest(const std::filesystem::path& path);

enum class Status { kConverted, kSkipped, kFailed };

// Why a model failed.
enum class Cause {
  kUnsupported,
  kOptions,
  kUnreadable,
  kUnwritable,
  kVerification,
  kWarnings,
  kTimeout,
  kMemory,
  kCrash
};

struct Outcome {
  Status status = Status::kFailed;
  Cause cause = Cause::kCrash;
  double seconds = 0;
  std::string reason{};  // Of a failure, in one line.
  std::string log{};     // What `convert` printed.
  Json report{};         // Its --report; null if it did not get that far.

  // Those of the conversion and of verifying it, also if that was in an earlier run.
  std::vector<std::string> Warnings() const;
};

}  // namespace tf2onnx::cli
