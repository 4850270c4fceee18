#pragma once

#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "cli/verify/compare.h"

namespace tf2onnx::cli {

inline constexpr int kMismatchExitCode = 5;

struct VerifyOptions {
  std::string model_path;
  std::string model_name;             // For messages, if the path is a temporary one.
  std::string data_path;              // Empty to generate inputs.
  std::map<std::string, Ints> sizes;  // One or two for a named dimension.
  std::string saved_inputs_prefix;
  Tolerance tolerance;
  bool is_strict = false;
  // For a model in lower precision: the float model that it is compared with, and the relative error that it may have.
  std::string float_model_path;
  double most_relative_error = 0;
  // A quantized model is too far from a sample's outputs for any tolerance, so they are compared with the float model.
  bool is_sample_for_float_model = false;

  std::string SavedInputsPath(size_t run) const;
};

// What a comparison showed of an output. Over several, the later in this list counts.
enum class Verdict : uint8_t {
  kBlank,  // It matches, but holds nothing that could have differed: no elements, or only NaN or zeros.
  kOk,
  kDiffers,  // In ways that lower precision may cause.
  kVaries,   // From run to run.
  kMismatch,
};

// "blank", "ok", "differs", "varies" or "mismatch".
std::string_view NameOf(Verdict verdict);

struct Verification {
  std::optional<std::string> failure;
  // What could not be checked.
  std::vector<std::string> warnings;
  bool has_only_warnings = false;  // Nothing else is wrong, although they are a failure if `is_strict`.
  std::map<std::string, Verdict> verdicts;
  // From the float model, by output, over all runs.
  std::map<std::string, Deviation> deviations;

  std::string WarningLines() const;
};

// Runs the model in ONNX Runtime, and writes a line for each output to `log`.
Verification VerifyModel(const VerifyOptions& options, std::ostream& log);

}  // namespace tf2onnx::cli
