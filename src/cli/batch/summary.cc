#include "cli/batch/summary.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "cli/batch/blockers.h"
#include "cli/report.h"

namespace tf2onnx::cli {
namespace {

int64_t CountOf(const std::vector<Outcome>& outcomes, Status status) {
  return std::ranges::count(outcomes, status, &Outcome::status);
}

int64_t CountWithWarnings(const std::vector<Outcome>& outcomes) {
  return std::ranges::count_if(outcomes, [](const Outcome& outcome) { return !outcome.Warnings().empty(); });
}

std::string XmlText(std::string_view line) {
  return absl::StrReplaceAll(Printable(line), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// CI servers show a test's <system-err> beside its result.
std::string WarningsXml(const Outcome& outcome) {
  std::string xml;
  for (const std::string& warning : outcome.Warnings()) absl::StrAppend(&xml, "warning: ", XmlText(warning), "\n");
  return xml.empty() ? xml : absl::StrCat("<system-err>", xml, "</system-err>");
}

std::string VerificationXml(const Outcome& outcome) {
  const Json& status = Member(Member(outcome.report, "verification"), "status");
  if (!status.is_string()) return "";
  return absl::StrCat(R"(<properties><property name="verification" value=")", XmlText(status.get<std::string>()),
                      R"("/></properties>)");
}

}  // namespace

std::string_view NameOf(Status status) {
  if (status == Status::kFailed) return "failed";
  return status == Status::kConverted ? "converted" : "skipped";
}

std::string PassedOverText(const std::vector<PassedOver>& passed_over) {
  // For each reason, so that a folder of images does not hide the one file of weights.
  constexpr size_t kMostListed = 10;
  std::map<std::string, std::vector<std::string>> paths_by_reason;
  for (const auto& [path, reason] : passed_over) paths_by_reason[reason].push_back(path);
  std::string text;
  for (const auto& [reason, paths] : paths_by_reason) {
    absl::StrAppend(&text, "note: passed over ", QuotedList(paths, kMostListed), ": ", reason, "\n");
  }
  return text;
}

std::string SummaryText(const std::vector<Outcome>& outcomes, double seconds) {
  std::string text;
  for (const auto& [blocker, count] : RankBlockers(outcomes)) {
    if (text.empty()) text = "What blocks models:\n";
    absl::StrAppendFormat(&text, "%6d  %s%s\n", count, Printable(blocker.name),
                          blocker.kind == "layer" ? " (Keras layer)" : "");
  }
  const int64_t warned = CountWithWarnings(outcomes);
  return text + absl::StrFormat("%d converted, %d skipped as unchanged, %d failed%s, in %.1f s\n",
                                CountOf(outcomes, Status::kConverted), CountOf(outcomes, Status::kSkipped),
                                CountOf(outcomes, Status::kFailed),
                                warned > 0 ? absl::StrCat(", ", warned, " with warnings") : "", seconds);
}

Json BatchReport(const std::vector<Job>& jobs, const std::vector<Outcome>& outcomes,
                 const std::vector<PassedOver>& passed_over, double seconds) {
  Json report = {
      {"version", kReportVersion}, {"seconds", seconds}, {"models", Json::array()}, {"blocking_ops", Json::array()}};
  for (const Status status : {Status::kConverted, Status::kSkipped, Status::kFailed})
    report[NameOf(status)] = CountOf(outcomes, status);
  report["with_warnings"] = CountWithWarnings(outcomes);
  report["blockers"] = Json::array();
  for (const auto& [blocker, count] : RankBlockers(outcomes)) {
    report["blockers"].push_back({{"kind", blocker.kind}, {"name", blocker.name}, {"models", count}});
    if (blocker.kind == "op") report["blocking_ops"].push_back({{"op", blocker.name}, {"models", count}});
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    report["models"].push_back({{"model", jobs[i].model.string()},
                                {"output", jobs[i].output},
                                {"status", NameOf(outcome.status)},
                                {"seconds", outcome.seconds},
                                {"reason", outcome.status == Status::kFailed ? Json(outcome.reason) : Json()},
                                {"conversion", outcome.report}});
  }
  report["passed_over"] = Json::array();
  for (const auto& [path, reason] : passed_over) report["passed_over"].push_back({{"path", path}, {"reason", reason}});
  return report;
}

std::string JUnitReport(const std::vector<Job>& jobs, const std::vector<Outcome>& outcomes, double seconds) {
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"tf2onnx-cpp\" tests=\"%d\" failures=\"%d\" errors=\"0\" skipped=\"%d\" time=\"%.3f\">\n",
      jobs.size(), CountOf(outcomes, Status::kFailed), CountOf(outcomes, Status::kSkipped), seconds);
  for (size_t i = 0; i < jobs.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    absl::StrAppendFormat(&xml, R"(<testcase classname="convert" name="%s" time="%.3f">)", XmlText(jobs[i].output),
                          outcome.seconds);
    xml += VerificationXml(outcome);
    if (outcome.status == Status::kSkipped) xml += "<skipped message=\"unchanged\"/>";
    if (outcome.status == Status::kFailed) {
      absl::StrAppend(&xml, "<failure message=\"", XmlText(outcome.reason), "\">");
      for (const std::string_view line : absl::StrSplit(outcome.log, '\n', absl::SkipEmpty()))
        absl::StrAppend(&xml, XmlText(line), "\n");
      xml += "</failure>";
    }
    xml += WarningsXml(outcome) + "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace tf2onnx::cli
