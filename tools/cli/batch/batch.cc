#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "../command.h"
#include "../flag_values.h"
#include "../model_flags.h"
#include "../output.h"
#include "../report.h"
#include "runner.h"
#include "summary.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

struct Settings {
  fs::path source;
  RunnerOptions runner;
  std::string report_path;
  std::string junit_path;
  int shard = 1;
  int shard_count = 1;
  PipelineOptions checked;             // Only there for the conversion flags to write to.
  std::vector<std::string> arguments;  // Those flags, for every model.
};

void SetShard(Settings& settings, const std::string& text) {
  const size_t slash = text.find('/');
  if (slash != std::string::npos) {
    settings.shard = ParseInteger("--shard", text.substr(0, slash));
    settings.shard_count = ParseInteger("--shard", text.substr(slash + 1));
  }
  if (slash == std::string::npos || settings.shard < 1 || settings.shard > settings.shard_count) {
    UsageError("--shard takes I/N, with I from 1 to N, not ", Quoted(text));
  }
}

// Also against each other's external data, and against the folders that other outputs need.
void CheckOutputsDiffer(const std::vector<Job>& jobs) {
  std::set<fs::path> files;
  const auto collide = [](const fs::path& output) {
    UsageError("two models need the output name ", Quoted(output.string()), "; give one an \"output\" in a manifest");
  };
  for (const Job& job : jobs) {
    if (!files.insert(job.output).second || !files.insert(job.output + ".data").second) collide(job.output);
  }
  for (const Job& job : jobs) {
    for (fs::path folder = fs::path(job.output).parent_path(); !folder.empty(); folder = folder.parent_path()) {
      if (files.contains(folder)) collide(folder);
    }
  }
}

// A model's own options replace the command line's.
void AddCommonArguments(Job& job, const std::vector<std::string>& common) {
  const auto flag_of = [](const std::string& argument) { return argument.substr(0, argument.find('=')); };
  std::set<std::string> own;
  for (const std::string& argument : job.arguments) own.insert(flag_of(argument));
  bool is_replaced = false;
  for (const std::string& argument : common) {
    if (!argument.empty()) is_replaced = own.contains(flag_of(argument));
    if (!is_replaced) job.arguments.push_back(argument);
  }
}

std::vector<Job> JobsOfShard(const Settings& settings) {
  std::vector<Job> all = fs::is_directory(settings.source) ? FindModels(settings.source, settings.runner.output_folder)
                                                           : ReadManifest(settings.source);
  if (all.empty()) UsageError("found no models in ", Quoted(settings.source.string()));
  CheckOutputsDiffer(all);
  std::ranges::sort(all, {}, &Job::output);
  std::vector<Job> jobs;
  for (size_t i = settings.shard - 1; i < all.size(); i += settings.shard_count) {
    AddCommonArguments(jobs.emplace_back(std::move(all[i])), settings.arguments);
  }
  return jobs;
}

int RunBatch(const Settings& settings) {
  if (settings.source.empty() || settings.runner.output_folder.empty()) {
    UsageError("give a folder or a manifest, and --output-dir");
  }
  const double start = NowInSeconds();
  const std::vector<Job> jobs = JobsOfShard(settings);
  std::error_code error;
  fs::create_directories(settings.runner.output_folder, error);
  if (error)
    Fail(ErrorKind::kUnwritable, "cannot create ", Quoted(settings.runner.output_folder.string()), ": ",
         error.message());

  std::vector<Outcome> outcomes(jobs.size());
  ProgressLine progress;
  size_t done = 0;
  RunJobs(jobs, settings.runner, [&](size_t index, Outcome outcome) {
    ++done;
    const bool has_warnings = outcome.status == Status::kConverted && !Member(outcome.report, "warnings").empty();
    if (!progress.is_on_terminal() || outcome.status == Status::kFailed || has_warnings) {
      progress.Clear();
      std::cout << absl::StrFormat("[%d/%d] %s %s%s%s\n", done, jobs.size(), NameOf(outcome.status),
                                   Printable(jobs[index].output), outcome.reason.empty() ? "" : ": ",
                                   Printable(outcome.reason));
      for (const Json& warning : Member(outcome.report, "warnings")) {
        if (has_warnings) std::cout << "  warning: " << Printable(warning.value("message", "")) << "\n";
      }
      std::cout.flush();
    }
    progress.Show(done, jobs.size(), absl::StrCat(done, " of ", jobs.size(), " models"));
    outcomes[index] = std::move(outcome);
  });
  progress.Clear();

  const double seconds = NowInSeconds() - start;
  std::cout << SummaryText(outcomes, seconds);
  if (!settings.report_path.empty())
    WriteTextFile(settings.report_path, JsonText(BatchReport(jobs, outcomes, seconds)));
  if (!settings.junit_path.empty()) WriteTextFile(settings.junit_path, JUnitReport(jobs, outcomes, seconds));
  return std::ranges::count(outcomes, Status::kFailed, &Outcome::status) > 0 ? 1 : 0;
}

}  // namespace

Command BatchCommand() {
  const auto settings = std::make_shared<Settings>();
  const auto number = [](const char* flag, int& target) {
    return [flag, &target](const std::string& text) { target = ParseInteger(flag, text); };
  };
  RunnerOptions& runner = settings->runner;
  std::vector<Flag> flags = {
      {"source", "PATH", "A folder of models, or a JSON manifest",
       [settings](const std::string& path) { settings->source = path; }},
      {"-o,--output-dir", "DIR", "Where the ONNX files go",
       [&runner](const std::string& path) { runner.output_folder = path; }},
      {"--jobs", "N", "Models at a time (default: one per core)", number("--jobs", runner.processes)},
      {"--timeout", "SECONDS", "The time limit for one model", number("--timeout", runner.timeout_seconds)},
      {"--memory-limit", "MIB", "The memory limit for one model", number("--memory-limit", runner.memory_megabytes)},
      {"--shard", "I/N", "Convert the Ith of N equal parts, counting from 1",
       [settings](const std::string& text) { SetShard(*settings, text); }},
      {"--force", "", "Convert unchanged models too", [&runner](const std::string&) { runner.force = true; }},
      {"--report", "FILE", "Write the results as JSON",
       [settings](const std::string& path) { settings->report_path = path; }},
      {"--junit", "FILE", "Write the results as JUnit XML",
       [settings](const std::string& path) { settings->junit_path = path; }}};
  for (Flag& flag : Recording(ConversionFlags(settings->checked), settings->arguments)) {
    if (flag.names != "--jobs") flags.push_back(std::move(flag));
  }
  return {"batch", "Convert every model in a folder or a manifest",
          "Examples:\n"
          "  tf2onnx-cpp batch models --output-dir onnx --opset 16 --junit junit.xml\n"
          "  tf2onnx-cpp batch zoo.json --output-dir onnx --shard 2/4 --timeout 600",
          std::move(flags), [settings] { return RunBatch(*settings); }};
}

}  // namespace tf2onnx::cli
