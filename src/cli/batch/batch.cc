#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "cli/batch/runner.h"
#include "cli/batch/state.h"
#include "cli/batch/summary.h"
#include "cli/command.h"
#include "cli/flag_values.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/report_file.h"
#include "cli/verify/session.h"
#include "import/members.h"
#include "import/model_files.h"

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

struct Zoo {
  std::vector<Job> jobs;
  std::vector<PassedOver> passed_over{};
};

std::vector<Job> JobsOfArchive(const fs::path& archive) {
  const size_t folder_size = archive.native().size() - archive.filename().native().size();
  std::vector<Job> jobs;
  for (const std::string& model : ModelsInArchive(archive)) {
    jobs.push_back({model, OutputNameOf(archive.parent_path(), model.substr(folder_size))});
  }
  return jobs;
}

// An output is named after the model's whole relative path.
Zoo ReadZoo(const fs::path& source, const fs::path& output_folder) {
  std::error_code unreadable;
  if (IsArchiveFile(source)) return {JobsOfArchive(source)};
  if (!fs::is_directory(source, unreadable)) return {ReadManifest(source)};
  Survey survey = SurveyFolder(source, output_folder);
  std::vector<Job> jobs;
  for (const fs::path model : survey.models) {
    jobs.push_back({model, model == source ? DestinationOf(source).filename().string() + ".onnx"
                                           : OutputNameOf(source, model.lexically_relative(source))});
  }
  return {std::move(jobs), std::move(survey.passed_over)};
}

// For the jobs of all shards, which may share the folder.
void PlanFiles(const Settings& settings, const std::vector<Job>& jobs, FilePlan& plan) {
  const fs::path& folder = settings.runner.output_folder;
  try {
    for (const Job& job : jobs) {
      plan.WillWrite(folder / job.output, "the output");
      plan.WillWrite(DataPathOf(folder / job.output), "the data file");
    }
  } catch (const Error& error) {
    if (!plan.has_clash()) throw;
    UsageError("two models need the same output name: ", error.what(), "; give one an \"output\" in a manifest");
  }
  plan.WillRead(settings.source, "the source");
  for (const Job& job : jobs) {
    plan.WillWrite(RecordPathOf(job, folder), "the resume state");
    for (const std::string& file : FilesOfModel(job.model)) plan.WillRead(file, "the model's file");
    if (!job.sample.empty()) plan.WillRead(job.sample, "the sample");
  }
}

// A model's own options replace the command line's.
void AddCommonArguments(Job& job, const std::vector<std::string>& common) {
  for (const std::string& argument : common) {
    if (!job.own_flags.contains(argument.substr(0, argument.find('=')))) job.arguments.push_back(argument);
  }
}

std::vector<Job> JobsOfShard(const Settings& settings, std::vector<Job> all) {
  std::ranges::sort(all, {}, &Job::output);
  std::vector<Job> jobs;
  for (size_t i = settings.shard - 1; i < all.size(); i += settings.shard_count) {
    AddCommonArguments(jobs.emplace_back(std::move(all[i])), settings.arguments);
  }
  return jobs;
}

std::vector<Outcome> RunWithProgress(const std::vector<Job>& jobs, const RunnerOptions& options) {
  std::vector<Outcome> outcomes(jobs.size());
  ProgressLine progress;
  size_t done = 0;
  RunJobs(jobs, options, [&](size_t index, Outcome outcome) {
    ++done;
    const std::vector<std::string> warnings = outcome.Warnings();
    if (!progress.is_on_terminal() || outcome.status == Status::kFailed || !warnings.empty()) {
      progress.Clear();
      std::cout << absl::StrFormat("[%d/%d] %s %s%s%s\n", done, jobs.size(), NameOf(outcome.status),
                                   Printable(jobs[index].output), outcome.reason.empty() ? "" : ": ",
                                   Printable(outcome.reason));
      for (const std::string& warning : warnings) std::cout << "  warning: " << Printable(warning) << "\n";
      std::cout.flush();
    }
    progress.Show(done, jobs.size(), absl::StrCat(done, " of ", jobs.size(), " models"));
    outcomes[index] = std::move(outcome);
  });
  progress.Clear();
  return outcomes;
}

int RunBatch(const Settings& settings) {
  if (settings.source.empty() || settings.runner.output_folder.empty()) {
    UsageError("give a folder, an archive or a manifest, and --output-dir");
  }
  const double start = NowInSeconds();
  Zoo zoo = ReadZoo(settings.source, settings.runner.output_folder);
  PrintMessages(PassedOverText(zoo.passed_over));
  if (zoo.jobs.empty()) UsageError("found no models in ", Quoted(settings.source.string()));
  FilePlan plan;
  PlanFiles(settings, zoo.jobs, plan);
  ReportFile report(settings.report_path, "--report", plan);
  ReportFile junit(settings.junit_path, "--junit", plan);
  PlanStandardOutput(plan);

  if (settings.runner.verifies) OnnxRuntimeVersion();  // Or every model would fail for the lack of it.
  CreateFolders(settings.runner.output_folder);
  report.Open();
  junit.Open();
  const std::vector<Job> jobs = JobsOfShard(settings, std::move(zoo.jobs));
  const std::vector<Outcome> outcomes = RunWithProgress(jobs, settings.runner);

  const double seconds = NowInSeconds() - start;
  std::cout << SummaryText(outcomes, seconds);
  report.Write(JsonText(BatchReport(jobs, outcomes, zoo.passed_over, seconds)));
  report.Publish();
  junit.Write(JUnitReport(jobs, outcomes, seconds));
  junit.Publish();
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
      {"source", "PATH", "A folder or an archive of models, or a JSON manifest",
       [settings](const std::string& path) { settings->source = path; }},
      {"-o,--output-dir", "DIR", "Where the ONNX files go",
       [&runner](const std::string& path) { runner.output_folder = path; }},
      {"--jobs", "N", "Models at a time (default: one per core)", number("--jobs", runner.processes)},
      {"--timeout", "SECONDS", "The time limit for one model", number("--timeout", runner.timeout_seconds)},
      {"--memory-limit", "MIB", "The memory limit for one model", number("--memory-limit", runner.memory_megabytes)},
      {"--shard", "I/N", "Convert the Ith of N equal parts, counting from 1",
       [settings](const std::string& text) { SetShard(*settings, text); }},
      {"--force", "", "Convert unchanged models too", [&runner](const std::string&) { runner.force = true; }},
      {"--verify", "", "Run each result as `verify` does, on its sample in the manifest or on generated inputs",
       [&runner](const std::string&) { runner.verifies = true; }},
      {"--strict", "", "Fail a model that has a warning, even if it is unchanged",
       [&runner](const std::string&) { runner.is_strict = true; }},
      {"--report", "FILE", "Write the results as JSON",
       [settings](const std::string& path) { settings->report_path = ParsePath("--report", path); }},
      {"--junit", "FILE", "Write the results as JUnit XML",
       [settings](const std::string& path) { settings->junit_path = ParsePath("--junit", path); }}};
  for (Flag& flag : Recording(ConversionFlags(settings->checked), settings->arguments)) {
    if (flag.names != "--jobs") flags.push_back(std::move(flag));
  }
  return {"batch", "Convert every model in a folder, an archive or a manifest",
          "Examples:\n"
          "  tf2onnx-cpp batch models --output-dir onnx --opset 16 --junit junit.xml\n"
          "  tf2onnx-cpp batch zoo.json --output-dir onnx --shard 2/4 --timeout 600",
          std::move(flags), [settings] { return RunBatch(*settings); }};
}

}  // namespace tf2onnx::cli
