#include <absl/strings/str_format.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "command.h"
#include "driver/messages.h"
#include "model_flags.h"
#include "support/log.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

struct Settings {
  PipelineOptions pipeline;
  std::optional<std::string> dump_folder;  // Empty for standard output.
  bool is_quiet = false;
  bool names_op_libraries = false;
};

StageObserver StageDumper(const std::string& folder) {
  return [folder, number = 0](const std::string& stage, const Graph& graph, const Diagnostics& diagnostics) mutable {
    const std::string text = FormatStage(graph, diagnostics);
    if (folder.empty()) {
      std::cout << "// ----- " << stage << " -----\n" << text << std::flush;
      return;
    }
    std::error_code ignored;  // Opening the file reports it.
    std::filesystem::create_directories(folder, ignored);
    const std::string path = absl::StrFormat("%s/%02d-%s.ir", folder, number++, stage);
    if (!(std::ofstream(path) << text << std::flush)) Fail(ErrorKind::kUnwritable, "cannot write ", Quoted(path));
  };
}

// Shows how much is written, once a conversion has taken a second.
class ProgressLine {
 public:
  void Update(uint64_t written, uint64_t total) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_update_) return;
    next_update_ = now + std::chrono::milliseconds(100);
    is_shown_ = true;
    std::cerr << "\r\033[KWriting " << HumanBytes(written) << " of " << HumanBytes(total) << std::flush;
  }

  void Clear() const {
    if (is_shown_) std::cerr << "\r\033[K";
  }

 private:
  std::chrono::steady_clock::time_point next_update_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  bool is_shown_ = false;
};

int RunConvert(const Settings& settings) {
  PipelineOptions options = settings.pipeline;
  if (options.input.path.empty()) UsageError("give a model to convert, as a path or with a flag such as --saved-model");
  options.output.producer_version = TF2ONNX_VERSION;
  if (settings.dump_folder) options.on_stage = StageDumper(*settings.dump_folder);
  ProgressLine progress;
  if (!settings.is_quiet && isatty(STDERR_FILENO) != 0) {
    options.output.on_progress = [&](uint64_t written, uint64_t total) { progress.Update(written, total); };
  }

  PipelineResult result = RunPipeline(options);
  progress.Clear();
  if (settings.names_op_libraries) {
    result.diagnostics.Warn("--load_op_libraries has no effect without TensorFlow; name the ops in --custom-ops");
  }
  if (options.output.path.empty() && result.ExitCode() == 0) {
    result.diagnostics.Note("the model converts; nothing was written, as there is no --output");
  }
  if (!settings.is_quiet) std::cerr << FormatNotes(result.diagnostics) << FormatWarnings(result.diagnostics);
  std::cerr << FormatErrors(result);
  if (result.summary && !settings.is_quiet) {
    // Standard output holds only the IR while that is printed there.
    (settings.dump_folder == "" ? std::cerr : std::cout)
        << FormatSummary(*result.summary, options.opset, result.seconds);
  }
  return result.ExitCode();
}

}  // namespace

Command ConvertCommand() {
  const auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"-o,--output", "FILE", "The ONNX file to write; without it, the conversion is only tried",
       [settings](const std::string& path) { settings->pipeline.output.path = path; }},
      {"-v,--verbose,--debug", "", "Log each stage with its time", [](const std::string&) { SetVerboseLogging(true); }},
      {"-q,--quiet", "", "Print errors only", [settings](const std::string&) { settings->is_quiet = true; }},
      {"--dump-ir", "DIR", "Print the IR after each stage; --dump-ir=DIR writes a numbered file for each",
       [settings](const std::string& folder) { settings->dump_folder = folder; }, true},
      {"--load-op-libraries", "LIST", "Accepted for tf2onnx's sake; see --custom-ops",
       [settings](const std::string&) { settings->names_op_libraries = true; }}};
  for (Flag& flag : ModelFlags(settings->pipeline.input)) flags.push_back(std::move(flag));
  for (Flag& flag : ConversionFlags(settings->pipeline)) flags.push_back(std::move(flag));
  return {"convert", "Convert a model to ONNX",
          "Examples:\n"
          "  tf2onnx-cpp convert --saved-model dir --opset 16 -o model.onnx\n"
          "  tf2onnx-cpp convert frozen.pb --inputs 'x:0[-1,28,28,3]' --outputs y:0 -o model.onnx",
          std::move(flags), [settings] { return RunConvert(*settings); }};
}

}  // namespace tf2onnx::cli
