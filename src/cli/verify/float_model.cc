#include "cli/verify/float_model.h"

#include <filesystem>
#include <system_error>

namespace tf2onnx::cli {

std::optional<double> MostRelativeError(const PipelineOptions& options) {
  if (options.half_precision) return 0.05;
  if (options.quantization == Quantization::kNone) return std::nullopt;
  return options.quantization == Quantization::kInt8 ? 0.4 : 0.6;
}

FloatModel::FloatModel(PipelineOptions options, int opset) {
  try {
    // The suffix keeps other conversions from taking the file for an abandoned one once it has been replaced.
    model_.emplace(UniqueTemporaryPath(std::filesystem::temp_directory_path()) + ".onnx");
    data_.emplace(DataPathOf(path()));
  } catch (const std::system_error& failure) {
    Fail(ErrorKind::kUnwritable, "cannot write the float model to compare with: ", failure.code().message(),
         ". Set TMPDIR to another folder");
  }
  options.half_precision = false;
  options.quantization = Quantization::kNone;
  options.opset = opset;
  options.output.path = path();
  options.frozen_graph_path.clear();
  options.value_map_path.clear();
  const PipelineResult result = RunPipeline(options);
  if (result.ExitCode() == 0) return;
  Fail(static_cast<ErrorKind>(result.ExitCode()), "cannot convert the float model to compare with: ",
       result.error ? result.error->what() : result.diagnostics.failures()[0].reason);
}

}  // namespace tf2onnx::cli
