#include "cli/batch/blockers.h"

#include <algorithm>
#include <map>
#include <set>

namespace tf2onnx::cli {
namespace {

Blocker BlockerOf(Cause cause) {
  switch (cause) {
    case Cause::kUnsupported:
      return {"unsupported", "other unsupported feature"};
    case Cause::kOptions:
      return {"options", "options or sample do not fit"};
    case Cause::kUnreadable:
      return {"unreadable", "unreadable file"};
    case Cause::kUnwritable:
      return {"unwritable", "unwritable output"};
    case Cause::kVerification:
      return {"verification", "failed verification"};
    case Cause::kWarnings:
      return {"warnings", "warnings under --strict"};
    case Cause::kTimeout:
      return {"timeout", "timeout"};
    case Cause::kMemory:
      return {"memory", "out of memory"};
    case Cause::kCrash:
      break;
  }
  return {"crash", "crash"};
}

// The Keras importer refuses before there are nodes, and names each layer as "'dense_1' (Dense)".
void AddLayersIn(std::string_view error, std::set<Blocker>& blockers) {
  constexpr std::string_view kOpening = "' (";
  for (size_t start = error.find(kOpening); start != std::string_view::npos; start = error.find(kOpening, start)) {
    start += kOpening.size();
    const size_t end = error.find_first_of(") ", start);
    if (end == std::string_view::npos) return;
    if (error[end] == ')') blockers.insert({"layer", std::string(error.substr(start, end - start))});
  }
}

std::set<Blocker> BlockersOf(const Outcome& outcome) {
  std::set<Blocker> blockers;
  if (outcome.status != Status::kFailed) return blockers;
  for (const Json& failure : Member(outcome.report, "failures")) blockers.insert({"op", failure.value("op", "")});
  const Json& error = Member(outcome.report, "error");
  if (outcome.cause == Cause::kUnsupported && blockers.empty() && error.is_string()) {
    const auto& text = error.get_ref<const std::string&>();
    if (text.find("layer") != std::string::npos) AddLayersIn(text, blockers);
  }
  if (blockers.empty() || outcome.cause != Cause::kUnsupported) blockers.insert(BlockerOf(outcome.cause));
  return blockers;
}

}  // namespace

std::vector<std::pair<Blocker, int64_t>> RankBlockers(const std::vector<Outcome>& outcomes) {
  std::map<Blocker, int64_t> counts;
  for (const Outcome& outcome : outcomes) {
    for (const Blocker& blocker : BlockersOf(outcome)) ++counts[blocker];
  }
  std::vector<std::pair<Blocker, int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, [](const auto& a, const auto& b) { return a.second > b.second; });
  return ranked;
}

}  // namespace tf2onnx::cli
