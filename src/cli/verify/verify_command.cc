#include <iostream>

#include "cli/command.h"
#include "cli/flag_values.h"
#include "cli/output.h"
#include "cli/report_file.h"
#include "cli/verify/compare_command.h"
#include "cli/verify/inputs/generate.h"
#include "cli/verify/verify.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

void ParseSizes(const std::string& text, VerifyOptions& options) {
  const size_t equals = text.rfind('=');
  Ints sizes;
  if (equals != std::string::npos) {
    for (const std::string& size : ParseList(text.substr(equals + 1))) sizes.push_back(ParseInteger("--dim", size));
  }
  if (sizes.empty() || sizes.size() > kGeneratedRuns || std::ranges::min(sizes) < 0) {
    UsageError("--dim takes NAME=SIZE or NAME=SIZE,SIZE, not ", Quoted(text));
  }
  options.sizes[text.substr(0, equals)] = sizes;
}

void PlanFiles(const VerifyOptions& options) {
  if (options.saved_inputs_prefix.empty()) return;
  FilePlan plan;
  plan.WillRead(options.model_path, "the model's file");
  for (size_t run = 0; run < kGeneratedRuns; ++run) plan.WillWrite(options.SavedInputsPath(run), "--save-inputs");
  PlanStandardOutput(plan);
}

int RunVerify(const VerifyOptions& options) {
  if (options.model_path.empty()) UsageError("give an ONNX model to verify");
  if (!options.data_path.empty() && !options.sizes.empty()) UsageError("--dim is for generated inputs, not for --data");
  if (!options.data_path.empty() && !options.saved_inputs_prefix.empty()) {
    UsageError("--save-inputs is for generated inputs, not for --data");
  }
  PlanFiles(options);
  const Verification verification = VerifyModel(options, std::cout);
  Flush(std::cout);
  PrintMessages(verification.WarningLines());
  if (verification.failure) PrintMessages(absl::StrCat("error: ", *verification.failure, "\n"));
  return verification.failure ? kMismatchExitCode : 0;
}

}  // namespace

Command VerifyCommand() {
  const auto options = std::make_shared<VerifyOptions>();
  const std::shared_ptr<Tolerance> tolerance(options, &options->tolerance);
  return {
      "verify",
      "Run an ONNX model in ONNX Runtime and check its outputs",
      "Examples:\n"
      "  tf2onnx-cpp verify model.onnx --data sample.npz\n"
      "  tf2onnx-cpp verify model.onnx --dim height=224 --dim width=224,256",
      {{"model", "FILE", "The ONNX model", [options](const std::string& path) { options->model_path = path; }},
       {"--data", "FILE", "An .npz file with the inputs and any expected outputs, by name",
        [options](const std::string& path) { options->data_path = ParsePath("--data", path); }},
       {"--dim", "NAME=SIZES", "One or two sizes for a dynamic dimension of the generated inputs",
        [options](const std::string& text) { ParseSizes(text, *options); }},
       {"--save-inputs", "PREFIX", "Write the generated inputs of the two runs to PREFIX1.npz and PREFIX2.npz",
        [options](const std::string& prefix) { options->saved_inputs_prefix = ParsePath("--save-inputs", prefix); }},
       {"--strict", "", "Fail on any warning, such as an output that could not be compared",
        [options](const std::string&) { options->is_strict = true; }},
       RelativeToleranceFlag(tolerance),
       AbsoluteToleranceFlag(tolerance)},
      [options] { return RunVerify(*options); }};
}

}  // namespace tf2onnx::cli
