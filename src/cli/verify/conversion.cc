#include "cli/verify/conversion.h"

#include "cli/output.h"
#include "cli/verify/float_model.h"
#include "cli/verify/session.h"

namespace tf2onnx::cli {

void CheckCanVerify(const ExportOptions& output, const std::string& data_path) {
  if (output.path.empty()) UsageError("--verify needs --output");
  if (IsZip(output)) UsageError("--verify cannot run a model in a zip");
  if (!data_path.empty()) Bytes::MapFile(data_path);
  OnnxRuntimeVersion();
}

ConversionCheck CheckConversion(const PipelineOptions& conversion, int opset, VerifyOptions options,
                                std::ostream& log) {
  options.model_name = conversion.output.path;
  if (conversion.half_precision) options.tolerance = {kHalfPrecisionTolerance, kHalfPrecisionTolerance};
  options.is_sample_for_float_model = conversion.quantization != Quantization::kNone;
  ConversionCheck check;
  try {
    std::optional<FloatModel> float_model;
    if (const std::optional<double> most_error = MostRelativeError(conversion)) {
      options.float_model_path = float_model.emplace(conversion, opset).path();
      options.most_relative_error = *most_error;
    }
    check.verification = VerifyModel(options, log);
    if (check.verification.failure) check.exit_code = kMismatchExitCode;
    Flush(log);
  } catch (const Error& error) {
    check.verification.failure = error.what();
    check.verification.has_only_warnings = false;
    check.exit_code = static_cast<int>(error.kind());
  }
  return check;
}

void ConversionCheck::AddTo(Json& report) const {
  Json outputs = Json::object();
  for (const auto& [output, verdict] : verification.verdicts) outputs[output] = NameOf(verdict);
  const char* status = verification.failure ? "failed" : "passed";
  report["verification"] = {{"status", verification.has_only_warnings ? "incomplete" : status},
                            {"onnxruntime", OnnxRuntimeVersion()},
                            {"outputs", outputs}};
  for (const auto& [output, deviation] : verification.deviations) {
    const std::optional<double> agreement = deviation.Top1Agreement();
    report["deviations"][output] = {{"largest_error", deviation.largest_error},
                                    {"relative_error", deviation.relative_error},
                                    {"cosine", deviation.cosine},
                                    {"top1_agreement", agreement ? Json(*agreement) : Json()}};
  }
  for (const std::string& warning : verification.warnings) {
    report["warnings"].push_back({{"message", warning}, {"nodes", Json::array()}});
  }
  if (!verification.failure) return;
  report["exit_code"] = exit_code;
  report["error"] = *verification.failure;
}

}  // namespace tf2onnx::cli
