#include "cli/batch/runner.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <set>
#include <thread>

#include "cli/batch/state.h"
#include "cli/output.h"
#include "cli/verify/verify.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

struct Running {
  size_t index;
  JobState state;
  fs::path work_folder;
  double start;
};

pid_t StartConversion(const Job& job, const fs::path& work, const RunnerOptions& options) {
  std::vector<std::string> words = {"tf2onnx-cpp", "convert"};
  // The batch's processes already fill the cores.
  if (options.processes > 1) words.emplace_back("--jobs=1");
  words.insert(words.end(), job.arguments.begin(), job.arguments.end());
  words.push_back("--output=" + (work / fs::path(job.output).filename()).string());
  words.push_back("--report=" + (work / ".report").string());
  words.emplace_back("--report-sources");
  if (options.verifies)
    words.push_back(job.sample.empty() ? "--verify" : "--verify=" + fs::absolute(job.sample).string());
  if (options.is_strict) words.emplace_back("--strict");
  words.push_back(job.model.string().starts_with('-') ? "./" + job.model.string() : job.model.string());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const fs::path log = work / ".log";

  const pid_t child = fork();
  if (child < 0) Fail(ErrorKind::kUnwritable, "cannot start a process: ", std::generic_category().message(errno));
  if (child > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644), STDERR_FILENO);
  // Verifying prints its comparisons there.
  dup2(options.verifies ? STDERR_FILENO : open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
  if (options.memory_megabytes > 0) {
    const rlim_t bytes = static_cast<rlim_t>(options.memory_megabytes) << 20U;
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_DATA, &limit);
  }
  // The alarm survives exec, and ends the process.
  alarm(options.timeout_seconds);
  execv("/proc/self/exe", argv.data());
  _exit(static_cast<int>(ErrorKind::kBug));
}

std::string ReadIfPresent(const fs::path& path) {
  return fs::exists(path) ? std::string(Bytes::MapFile(path).view()) : "";
}

std::string FailureReason(int status, const std::string& log, const RunnerOptions& options) {
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
    return absl::StrCat("timed out after ", options.timeout_seconds, " s");
  const size_t line = ("\n" + log).rfind("\nerror: ");
  if (!WIFSIGNALED(status) && line != std::string::npos) {
    const size_t start = line + std::strlen("error: ");
    return log.substr(start, log.find('\n', start) - start);
  }
  return absl::StrCat(WIFSIGNALED(status) ? absl::StrCat("stopped by signal ", WTERMSIG(status))
                                          : absl::StrCat("exit code ", WEXITSTATUS(status)),
                      options.memory_megabytes > 0 ? ", perhaps at the memory limit" : "");
}

Cause CauseOfExitCode(int code) {
  if (code == kMismatchExitCode) return Cause::kVerification;
  switch (static_cast<ErrorKind>(code)) {
    case ErrorKind::kUnsupported:
      return Cause::kUnsupported;
    case ErrorKind::kUsage:
      return Cause::kOptions;
    case ErrorKind::kUnreadable:
      return Cause::kUnreadable;
    case ErrorKind::kUnwritable:
      return Cause::kUnwritable;
    default:
      return Cause::kCrash;
  }
}

Cause FailureCause(int status, const Outcome& outcome, const RunnerOptions& options) {
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM) return Cause::kTimeout;
  if (IsStrictFailure(outcome.reason)) return Cause::kWarnings;
  // In the words of the converter, the C++ library and ONNX Runtime.
  for (const std::string_view sign : {"out of memory", "bad_alloc", "Failed to allocate"}) {
    if (outcome.reason.find(sign) != std::string::npos) return Cause::kMemory;
  }
  // Under a tight limit, the program dies before it can say why.
  const Cause cause = WIFSIGNALED(status) ? Cause::kCrash : CauseOfExitCode(WEXITSTATUS(status));
  return cause == Cause::kCrash && options.memory_megabytes > 0 && outcome.report.is_null() ? Cause::kMemory : cause;
}

Outcome Finish(const Running& running, int status, const RunnerOptions& options) {
  const fs::path& work = running.work_folder;
  const absl::Cleanup remove_work = [&] {
    std::error_code left_for_the_end;
    fs::remove_all(work, left_for_the_end);
  };
  Outcome outcome{.seconds = NowInSeconds() - running.start, .log = ReadIfPresent(work / ".log")};
  if (const std::string report = ReadIfPresent(work / ".report"); !report.empty()) outcome.report = Json::parse(report);
  // The work folder is about to go, and means nothing to the reader.
  absl::StrReplaceAll({{(work / "").string(), ""}}, &outcome.log);
  if (status == 0) {
    running.state.Publish(work, outcome.report);
    outcome.status = Status::kConverted;
  } else {
    outcome.reason = FailureReason(status, outcome.log, options);
    if (outcome.report.is_object()) outcome.report["files"] = Json::array();
    outcome.cause = FailureCause(status, outcome, options);
    if (options.verifies && outcome.cause != Cause::kWarnings) running.state.Forget();
  }
  return outcome;
}

Outcome Unchanged(Json report, const RunnerOptions& options) {
  Outcome outcome{.status = Status::kSkipped, .report = std::move(report)};
  if (const std::vector<std::string> warnings = outcome.Warnings(); options.is_strict && !warnings.empty()) {
    outcome.status = Status::kFailed;
    outcome.cause = Cause::kWarnings;
    outcome.reason = StrictFailure(warnings.size(), warnings[0]);
  }
  return outcome;
}

// A run that is killed while it replaces a model leaves the old files beside it, under temporary names.
void CleanOutputFolders(const std::vector<Job>& jobs, const fs::path& output_folder) {
  std::set<fs::path> folders;
  for (const Job& job : jobs) folders.insert((output_folder / job.output).parent_path());
  for (const fs::path& folder : folders) RemoveAbandonedFiles(folder);
}

// A file that cannot be read or written costs only its own model.
std::optional<Outcome> Guarded(const std::function<std::optional<Outcome>()>& step) {
  try {
    return step();
  } catch (const Error& error) {
    return Outcome{.cause = CauseOfExitCode(static_cast<int>(error.kind())), .reason = error.what()};
  } catch (const std::exception& error) {
    return Outcome{.cause = Cause::kUnwritable, .reason = error.what()};
  }
}

}  // namespace

void RunJobs(const std::vector<Job>& jobs, const RunnerOptions& given,
             const std::function<void(size_t index, Outcome)>& on_done) {
  RunnerOptions options = given;
  if (options.processes == 0) options.processes = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  CleanOutputFolders(jobs, options.output_folder);
  const RunFolder run_folder(options.output_folder);
  std::map<pid_t, Running> running;

  const auto start = [&](size_t index) -> std::optional<Outcome> {
    JobState state(jobs[index], options.output_folder, options.verifies);
    if (std::optional<Json> report = options.force ? std::nullopt : state.EarlierReport()) {
      return Unchanged(std::move(*report), options);
    }
    const fs::path work_folder = run_folder.path() / std::to_string(index);
    CreateFolders(work_folder);
    const pid_t child = StartConversion(jobs[index], work_folder, options);
    running.emplace(child, Running{index, std::move(state), work_folder, NowInSeconds()});
    return std::nullopt;
  };
  const auto wait_for_one = [&] {
    int status = 0;
    const auto ended = running.find(waitpid(-1, &status, 0));
    if (ended == running.end()) return;
    on_done(ended->second.index, *Guarded([&] { return Finish(ended->second, status, options); }));
    running.erase(ended);
  };

  // An ignored SIGCHLD, inherited from a scheduler, would discard the exit codes.
  std::signal(SIGCHLD, SIG_DFL);
  for (size_t index = 0; index < jobs.size(); ++index) {
    while (std::ssize(running) >= options.processes) wait_for_one();
    if (std::optional<Outcome> outcome = Guarded([&] { return start(index); })) on_done(index, std::move(*outcome));
  }
  while (!running.empty()) wait_for_one();
}

}  // namespace tf2onnx::cli
