#include "cli/verify/compare_command.h"

#include <absl/strings/numbers.h>

#include <iostream>

#include "cli/verify/npz.h"
#include "cli/verify/verify.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

struct CompareOptions {
  std::string actual_path;
  std::string expected_path;
  Tolerance tolerance;
};

double ParseTolerance(std::string_view flag, const std::string& text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !(value >= 0)) UsageError(flag, " takes a number from 0, not ", Quoted(text));
  return value;
}

int RunCompare(const CompareOptions& options) {
  if (options.expected_path.empty()) UsageError("give two .npz files: the results, and the expected values");
  const std::map<std::string, Tensor> actual = ReadNpz(options.actual_path);
  const std::map<std::string, Tensor> expected = ReadNpz(options.expected_path);
  if (expected.empty()) UsageError(Quoted(options.expected_path), " holds no array");
  bool all_match = true;
  for (const auto& [name, wanted] : expected) {
    const auto result = actual.find(name);
    if (result == actual.end()) UsageError(Quoted(options.actual_path), " has no array ", Quoted(name));
    const Comparison comparison = Compare(result->second, wanted, options.tolerance);
    std::cout << VerdictLine(name, result->second, comparison);
    all_match &= comparison.matches;
  }
  return all_match ? 0 : kMismatchExitCode;
}

}  // namespace

Flag RelativeToleranceFlag(const std::shared_ptr<Tolerance>& tolerance) {
  return {"--rtol", "X", "The relative tolerance (default: 1e-3, or 1e-2 for 16-bit floats)",
          [tolerance](const std::string& text) { tolerance->relative = ParseTolerance("--rtol", text); }};
}

Flag AbsoluteToleranceFlag(const std::shared_ptr<Tolerance>& tolerance) {
  return {"--atol", "X", "The absolute tolerance (default: 1e-4, or 1e-2 for 16-bit floats)",
          [tolerance](const std::string& text) { tolerance->absolute = ParseTolerance("--atol", text); }};
}

Command CompareCommand() {
  const auto options = std::make_shared<CompareOptions>();
  const std::shared_ptr<Tolerance> tolerance(options, &options->tolerance);
  return {"compare",
          "Compare the results of any runtime with expected values, as verify does",
          "Examples:\n"
          "  tf2onnx-cpp compare results.npz expected.npz --rtol 1e-4",
          {{"results", "FILE", "An .npz file with the results",
            [options](const std::string& path) { options->actual_path = path; }},
           {"expected", "FILE", "An .npz file with the expected values, under the same names",
            [options](const std::string& path) { options->expected_path = path; }},
           RelativeToleranceFlag(tolerance),
           AbsoluteToleranceFlag(tolerance),
           {"--scale-atol", "", "Multiply the absolute tolerance by each expected array's largest finite magnitude",
            [tolerance](const std::string&) { tolerance->is_scaled = true; }}},
          [options] { return RunCompare(*options); }};
}

}  // namespace tf2onnx::cli
