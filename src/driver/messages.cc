#include "driver/messages.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr size_t kMostListedValues = 12;

// Messages may span lines, and may quote a library that does not escape what it read.
std::string PrintableLines(const std::string& text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (std::string& line : lines) line = Printable(line);
  return absl::StrJoin(lines, "\n  ");
}

std::string FormatFailure(const NodeFailure& failure) {
  std::string text = absl::StrCat("  node ", Quoted(failure.source->name), ": ", PrintableLines(failure.reason), "\n");
  std::vector<std::string> calls = CallPath(*failure.source);
  for (std::string& call : calls) call = Quoted(call);
  if (!calls.empty()) absl::StrAppend(&text, "    called from: ", absl::StrJoin(calls, " > "), "\n");
  if (!failure.input_types.empty()) {
    absl::StrAppend(&text, "    inputs: ", Printable(absl::StrJoin(failure.input_types, ", ")), "\n");
  }
  if (failure.min_opset != 0) absl::StrAppend(&text, "    works from: opset ", failure.min_opset, "\n");
  return text;
}

std::string FormatFailures(const std::vector<NodeFailure>& failures) {
  std::map<std::string, std::vector<const NodeFailure*>> by_op;
  for (const NodeFailure& failure : failures) by_op[failure.source->op].push_back(&failure);
  std::string text;
  for (const auto& [op, group] : by_op) {
    absl::StrAppend(&text, Printable(op), " (", Count(std::ssize(group), "node"), ")\n");
    for (const NodeFailure* failure : group) text += FormatFailure(*failure);
  }

  // The verdict comes last, where a long log leaves it in view.
  const NodeFailure& first = failures.front();
  absl::StrAppend(&text, "error: cannot convert ", Count(std::ssize(failures), "node"),
                  failures.size() > 1 ? ", first " : ", ", Printable(first.source->op), " ", Quoted(first.source->name),
                  ": ", PrintableLines(first.reason));
  if (std::ranges::all_of(failures, [](const NodeFailure& failure) { return failure.min_opset != 0; })) {
    absl::StrAppend(&text, "; try --opset ", std::ranges::max(failures, {}, &NodeFailure::min_opset).min_opset);
  }
  return text + "\n";
}

std::string FormatValues(std::string_view kind, const std::vector<ExportedValue>& values) {
  std::string text;
  for (size_t i = 0; i < std::min(values.size(), kMostListedValues); ++i) {
    const ExportedValue& value = values[i];
    const std::string dims = value.dims ? absl::StrJoin(*value.dims, ",") : "*";
    absl::StrAppendFormat(&text, "  %-6s %s: %s[%s]\n", kind, Printable(value.name), NameOf(value.dtype),
                          Printable(dims));
  }
  if (values.size() > kMostListedValues) absl::StrAppend(&text, "  and ", values.size() - kMostListedValues, " more\n");
  return text;
}

}  // namespace

std::string FormatErrors(const PipelineResult& result) {
  std::string text = result.diagnostics.failures().empty() ? "" : FormatFailures(result.diagnostics.failures());
  if (result.error) {
    absl::StrAppend(&text, "error: ", PrintableLines(result.error->what()));
    if (result.error->min_opset() != 0) absl::StrAppend(&text, "; try --opset ", result.error->min_opset());
    text += "\n";
  }
  if (result.ExitCode() == static_cast<int>(ErrorKind::kBug)) {
    text += "This is a bug in tf2onnx-cpp. Please report it, with the output of --dump-ir.\n";
  }
  return text;
}

std::string FormatWarnings(const Diagnostics& diagnostics) {
  std::string text;
  for (const Warning& warning : diagnostics.warnings()) {
    std::vector<std::string> names;
    for (const SourcePtr& source : warning.sources) names.push_back(source->name);
    absl::StrAppend(&text, "warning: ", PrintableLines(warning.message));
    if (!names.empty()) absl::StrAppend(&text, names.size() == 1 ? " (node " : " (nodes ", QuotedList(names, 3), ")");
    text += "\n";
  }
  return text;
}

std::string FormatNotes(const Diagnostics& diagnostics) {
  std::string text;
  for (const std::string& note : diagnostics.notes()) absl::StrAppend(&text, "note: ", PrintableLines(note), "\n");
  return text;
}

std::string FormatSummary(const ExportSummary& summary, int opset, double seconds) {
  int64_t nodes = 0;
  for (const auto& [op, count] : summary.op_counts) nodes += count;
  return absl::StrFormat("Wrote %s: opset %d, %s, %s, in %.2f s\n%s%s",
                         Printable(absl::StrJoin(summary.files, " and ")), opset, Count(nodes, "node"),
                         HumanBytes(summary.bytes), seconds, FormatValues("input", summary.inputs),
                         FormatValues("output", summary.outputs));
}

}  // namespace tf2onnx
