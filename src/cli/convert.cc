#include <absl/strings/str_format.h>

#include <iostream>
#include <sstream>

#include "cli/command.h"
#include "cli/fingerprint.h"
#include "cli/flag_values.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/report_file.h"
#include "cli/verify/conversion.h"
#include "cli/verify/staged_model.h"
#include "driver/conversion_files.h"
#include "driver/dump.h"
#include "driver/messages.h"
#include "support/log.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

struct Settings {
  PipelineOptions pipeline;
  std::optional<std::string> dump_folder;  // Empty for standard output.
  DumpOptions dump;
  std::string report_path;
  std::optional<std::string> verify_data;  // Empty for generated inputs.
  bool reports_sources = false;
  bool is_quiet = false;
  bool is_strict = false;
  bool names_op_libraries = false;
};

std::string DumpPath(const std::string& folder, size_t number, const std::string& stage, const DumpOptions& options) {
  return absl::StrFormat("%s/%02d-%s.%s", folder, number, stage, options.as_dot ? "dot" : "ir");
}

void PlanDumps(const Settings& settings, FilePlan& plan) {
  const std::vector<std::string> stages = StageNames(settings.pipeline);
  for (size_t i = 0; i < stages.size(); ++i) {
    plan.WillWrite(DumpPath(*settings.dump_folder, i, stages[i], settings.dump), "--dump-ir");
  }
  // A failure may come before or after any stage.
  for (size_t i = 0; i <= stages.size(); ++i) {
    plan.WillWrite(DumpPath(*settings.dump_folder, i, "failed", settings.dump), "--dump-ir");
  }
}

StageObserver StageDumper(const std::string& folder, const DumpOptions& options) {
  return [=, number = 0](const std::string& stage, const Graph& graph, const Diagnostics& diagnostics) mutable {
    if (options.around && stage == "import") CheckNodeExists(graph, *options.around);
    const std::string text = DumpGraph(graph, diagnostics, options);
    if (folder.empty()) {
      std::cout << "// ----- " << stage << " -----\n" << text << std::flush;
      return;
    }
    if (stage == "lower") number = 1;  // A higher opset starts again from here.
    WriteTextFile(DumpPath(folder, number++, stage, options), text);
  };
}

// Standard output holds only the IR while that is printed there.
std::ostream& SummaryStream(const Settings& settings) { return settings.dump_folder == "" ? std::cerr : std::cout; }

ConversionCheck Verify(const Settings& settings, const PipelineResult& result, const std::string& model_path) {
  std::ostringstream held_back;
  const ConversionCheck check =
      CheckConversion(settings.pipeline, result.opset,
                      {.model_path = model_path, .data_path = *settings.verify_data, .is_strict = settings.is_strict},
                      settings.is_quiet ? held_back : SummaryStream(settings));
  const std::optional<std::string>& failure = check.verification.failure;
  if (failure || !settings.is_quiet) PrintMessages(held_back.str() + check.verification.WarningLines());
  if (failure) PrintMessages(absl::StrCat("error: ", *failure, "\n"));
  return check;
}

void Withhold(PipelineResult& result, ConversionFiles& files) {
  files.Discard();
  result.summary.reset();
}

// Converts into temporary files, and prints the diagnostics.
PipelineResult Stage(const Settings& settings, ConversionFiles& files) {
  PipelineOptions options = settings.pipeline;
  options.output.producer_version = TF2ONNX_VERSION;
  if (settings.dump_folder) options.on_stage = StageDumper(*settings.dump_folder, settings.dump);
  ProgressLine progress;
  if (!settings.is_quiet) {
    options.output.on_progress = [&](uint64_t written, uint64_t total) {
      progress.Show(written, total, absl::StrCat("writing ", HumanBytes(written), " of ", HumanBytes(total)));
    };
  }

  PipelineResult result = StageConversion(options, files);
  progress.Clear();
  // ONNX Runtime needs the memory; otherwise the process ends before it matters.
  static auto* const volatile never_freed = new std::vector<std::shared_ptr<const Graph>>;
  if (!settings.verify_data) *never_freed = result.graphs;
  result.graphs.clear();
  if (settings.names_op_libraries) {
    result.diagnostics.Warn("--load_op_libraries has no effect without TensorFlow; name the ops in --custom-ops");
  }
  const std::vector<Warning>& warnings = result.diagnostics.warnings();
  const bool fails_for_warnings = settings.is_strict && !warnings.empty();
  if (fails_for_warnings) {
    if (result.ExitCode() == 0)
      result.error = Error(ErrorKind::kUnsupported, StrictFailure(warnings.size(), warnings[0].message));
    Withhold(result, files);
  }
  if (options.output.path.empty() && result.ExitCode() == 0) {
    result.diagnostics.Note(options.frozen_graph_path.empty()
                                ? "the model converts; nothing was written, as there is no --output"
                                : "the model converts; only the frozen graph was written, as there is no --output");
  }
  if (!settings.is_quiet) PrintMessages(FormatNotes(result.diagnostics));
  if (!settings.is_quiet || fails_for_warnings) PrintMessages(FormatWarnings(result.diagnostics));
  PrintMessages(FormatErrors(result));
  return result;
}

// The summary and the report are written before the model appears, so that failing to write them leaves no new model.
// A model is verified in its place, where it stays to be looked at. With --strict it has to pass first.
// Returns the exit code.
int Publish(const Settings& settings, PipelineResult& result, ConversionFiles& files, ReportFile& report_file) {
  const PipelineOptions& options = settings.pipeline;
  const bool verifies = settings.verify_data && result.ExitCode() == 0;
  std::optional<ConversionCheck> check;
  if (verifies && settings.is_strict) {
    check = Verify(settings, result, LoadableModel(files.model).path());
    if (check->exit_code != 0) Withhold(result, files);
  }
  Json report = ConversionReport(options, result);
  if (settings.reports_sources && !result.error) report["sources"] = SourcesReport(*files.inputs, options.input.jobs);
  if (check) check->AddTo(report);
  if (!settings.is_quiet) SummaryStream(settings) << FormatSummary(result);
  Flush(std::cout);
  if (!verifies || check) report_file.Write(JsonText(report));
  files.Publish();
  if (verifies && !check) {
    Verify(settings, result, options.output.path).AddTo(report);
    report_file.Write(JsonText(report));
  }
  return report["exit_code"].get<int>();
}

int RunConvert(const Settings& settings) {
  const PipelineOptions& options = settings.pipeline;
  if (options.input.path.empty()) UsageError("give a model to convert, as a path or with a flag such as --saved-model");
  if (settings.reports_sources && settings.report_path.empty()) UsageError("--report-sources needs --report");
  const bool dumps_files = !settings.dump_folder.value_or("").empty();
  ConversionFiles files(options);
  if (!settings.verify_data.value_or("").empty()) files.plan.WillRead(*settings.verify_data, "the sample");
  if (dumps_files) PlanDumps(settings, files.plan);
  ReportFile report_file(settings.report_path, "--report", files.plan);
  PlanStandardOutput(files.plan);

  if (settings.verify_data) CheckCanVerify(options.output, *settings.verify_data);
  if (dumps_files) CreateFolders(*settings.dump_folder);
  report_file.Open();
  PipelineResult result = Stage(settings, files);
  if (files.plan.has_clash()) return static_cast<int>(ErrorKind::kUsage);

  int exit_code = 0;
  try {
    exit_code = Publish(settings, result, files, report_file);
  } catch (const Error& error) {
    Withhold(result, files);
    result.error = error;
    exit_code = result.ExitCode();
    // If the report is what cannot be written, this fails in the same way, and so the error is printed once.
    report_file.Write(JsonText(ConversionReport(options, result)));
    PrintMessages(absl::StrCat("error: ", error.what(), "\n"));
  }
  report_file.Publish();
  return exit_code;
}

}  // namespace

Command ConvertCommand() {
  const auto settings = std::make_shared<Settings>();
  std::vector<Flag> flags = {
      {"-o,--output", "FILE", "The ONNX file to write; without it, the conversion is only tried",
       [settings](const std::string& path) { settings->pipeline.output.path = ParsePath("--output", path); }},
      {"-v,--verbose,--debug", "", "Log each stage with its time", [](const std::string&) { SetVerboseLogging(true); }},
      {"-q,--quiet", "", "Print errors only", [settings](const std::string&) { settings->is_quiet = true; }},
      {"--dump-ir", "DIR", "Print the IR after each stage; --dump-ir=DIR writes a numbered file for each",
       [settings](const std::string& folder) { settings->dump_folder = folder; }, true},
      {"--dump-ir-around", "NODE", "Dump only the nodes near this TensorFlow node",
       [settings](const std::string& name) {
         settings->dump.around = name;
         if (!settings->dump_folder) settings->dump_folder = "";
       }},
      {"--dump-ir-format", "FORMAT", "Dump as text (default), or as dot for Graphviz",
       [settings](const std::string& format) {
         if (format != "text" && format != "dot")
           UsageError("--dump-ir-format takes text or dot, not ", Quoted(format));
         settings->dump.as_dot = format == "dot";
         if (!settings->dump_folder) settings->dump_folder = "";
       }},
      {"--explain", "RULE", "Say where a rewrite rule, such as FuseAttention, matched, and why it did not",
       [settings](const std::string& rule) {
         if (rule.empty()) UsageError("--explain needs the name of a rule");
         settings->pipeline.explained_rule = rule;
       }},
      {"--verify", "FILE", "Run the result as `verify` does; --verify=FILE takes an .npz sample",
       [settings](const std::string& path) { settings->verify_data = path; }, true},
      {"--strict", "", "Fail on any warning, and write nothing",
       [settings](const std::string&) { settings->is_strict = true; }},
      {"--report", "FILE", "Write the summary and the diagnostics as JSON",
       [settings](const std::string& path) { settings->report_path = ParsePath("--report", path); }},
      {"--report-sources", "", "Add the files that were read to the report, with their checksums",
       [settings](const std::string&) { settings->reports_sources = true; }},
      {"--load-op-libraries", "LIST", "Accepted for tf2onnx's sake; see --custom-ops",
       [settings](const std::string&) { settings->names_op_libraries = true; }}};
  flags.push_back(FrozenGraphFlag(settings->pipeline));
  flags.push_back(ValueMapFlag(settings->pipeline));
  for (Flag& flag : PathFlags(settings->pipeline.input)) flags.push_back(std::move(flag));
  for (Flag& flag : ConversionFlags(settings->pipeline)) flags.push_back(std::move(flag));
  return {"convert", "Convert a model to ONNX",
          "Examples:\n"
          "  tf2onnx-cpp convert --saved-model dir --opset 16 -o model.onnx\n"
          "  tf2onnx-cpp convert frozen.pb --inputs 'x:0[-1,28,28,3]' --outputs y:0 -o model.onnx",
          std::move(flags), [settings] { return RunConvert(*settings); }};
}

}  // namespace tf2onnx::cli
