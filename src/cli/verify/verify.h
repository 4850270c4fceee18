#pragma once

#include <map>
#include <optional>
#include <ostream>
#include <string>

#include "cli/verify/compare.h"

namespace tf2onnx::cli {

inline constexpr int kMismatchExitCode = 5;

struct VerifyOptions {
  std::string model_path;
  std::string data_path;              // Empty to generate inputs.
  std::map<std::string, Ints> sizes;  // One or two for a named dimension.
  std::string saved_inputs_prefix;
  Tolerance tolerance;
  // For a model in lower precision: the float model that it is compared with, and the relative error that it may have.
  std::string float_model_path;
  double most_relative_error = 0;
  // A quantized model is too far from a sample's outputs for any tolerance, so they are compared with the float model.
  bool is_sample_for_float_model = false;
};

struct Verification {
  std::optional<std::string> failure;
  // From the float model, by output: the worst of each figure over the runs.
  std::map<std::string, Deviation> deviations;
};

// Runs the model in ONNX Runtime, and writes a line for each output to `log`.
Verification VerifyModel(const VerifyOptions& options, std::ostream& log);

}  // namespace tf2onnx::cli
