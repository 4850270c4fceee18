#include "cli/verify/inputs/size_search.h"

#include <algorithm>
#include <tuple>

namespace tf2onnx::cli {
namespace {

constexpr int64_t kLargestSize = 1 << 18;
// Visiting a node takes some microseconds.
constexpr int64_t kEffortPerRun = 30;
constexpr int64_t kEffortPerConflict = 150'000;
constexpr int64_t kMostEffort = 3'000'000;
constexpr size_t kMostUnsettled = 4;
constexpr size_t kMostMoves = 600;
constexpr size_t kMostMovesBack = 40;

// What to try in place of `x`, in groups from the likeliest on.
std::vector<Ints> Candidates(int64_t x, const Conflict& conflict) {
  Ints swapped;
  Ints adjusted;
  for (const auto& [actual, wanted] : conflict.disagreements) {
    for (const auto& [from, to] : {std::pair(actual, wanted), std::pair(wanted, actual)}) {
      if (from < 0 || to < 0 || from > INT64_MAX / kLargestSize || to > INT64_MAX / kLargestSize) continue;
      if (x == from) swapped.push_back(to);
      adjusted.push_back(x + to - from);
      if (from > 0 && x * to % from == 0) adjusted.push_back(x * to / from);
    }
  }
  Ints related;
  for (const int64_t number : conflict.numbers) {
    if (number <= kLargestSize) related.push_back((x + number - 1) / number * number);
  }
  related.insert(related.end(), {2 * x, 4 * x, x / 2, x / 4, x / 8, x + 1, x - 1});
  Ints scanned = Concatenated(Iota(0, 17), Iota(x + 2, x + 33));
  scanned.insert(scanned.end(), conflict.numbers.begin(), conflict.numbers.end());
  for (int64_t larger = 8 * std::max<int64_t>(x, 1); larger <= kLargestSize; larger *= 2) related.push_back(larger);
  return {swapped, adjusted, related, scanned};
}

bool IsAllowed(const Unknown& unknown, int64_t value) {
  const int64_t highest = unknown.kind == Unknown::Kind::kRank ? Unknowns::kHighestRank : kLargestSize;
  return value >= (unknown.is_size() ? 1 : 0) && value <= highest;
}

// A conflict that is understood is nearer to being settled than one that is not, such as a wrong rank.
bool IsFurther(const std::optional<Conflict>& a, const Conflict& b) {
  const auto distance = [](const Conflict& c) { return c.disagreements.empty() ? SIZE_MAX : c.disagreements.size(); };
  return !a || a->node > b.node || (a->node == b.node && distance(*a) < distance(b));
}

}  // namespace

std::vector<SizeSearch::Move> SizeSearch::MovesFor(const Conflict& conflict, const Choice& choice,
                                                   const std::set<size_t>& fixed) const {
  const std::vector<Unknown>& all = unknowns_.all();
  // An operand that depends on few inputs is the likelier to be wrong: the mask, not the scores.
  std::vector<std::tuple<size_t, size_t, int64_t, size_t>> ranked;
  for (const auto& [unknown, input_count] : unknowns_.Behind(conflict.operands, choice)) {
    if (fixed.contains(unknown)) continue;
    const std::vector<Ints> groups = Candidates(choice[unknown], conflict);
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const int64_t value : groups[group]) {
        if (value == choice[unknown] || !IsAllowed(all[unknown], value)) continue;
        // A size of 1 broadcasts, and so hides a conflict rather than settling it.
        const bool is_last_resort = all[unknown].is_size() ? value == 1 : value == 0;
        ranked.emplace_back((2 * group) + (is_last_resort ? 3 : 0), input_count, value, unknown);
      }
    }
  }
  std::ranges::sort(ranked);

  // Each unknown moves with its siblings, alone, and with all that have its value.
  std::vector<Move> moves;
  std::set<Choice> seen;
  for (const auto& [group, input_count, value, unknown] : ranked) {
    std::array<Choice, 3> changed = {choice, choice, choice};
    changed[1][unknown] = value;
    for (size_t other = 0; other < all.size(); ++other) {
      if (choice[other] != choice[unknown] || fixed.contains(other) || !IsAllowed(all[other], value)) continue;
      if (unknowns_.AreSiblings(unknown, other)) changed[0][other] = value;
      if (all[other].is_size() == all[unknown].is_size()) changed[2][other] = value;
    }
    for (Choice& next : changed) {
      if (seen.insert(next).second) moves.push_back({std::move(next), unknown});
    }
    if (moves.size() >= kMostMoves) break;
  }
  return moves;
}

std::optional<Conflict> SizeSearch::Try(const Choice& choice, Result& result) {
  DryRun run = RunDry(model_, unknowns_.PlanOf(choice), result.unsettled);
  effort_ += kEffortPerRun + static_cast<int64_t>(run.graph->NextNodeId());
  result.choice = choice;
  result.is_costly = run.is_costly;
  return std::move(run.conflict);
}

// If no single move helps, one may be followed by others that mend what it breaks: a longer text needs a longer mask.
bool SizeSearch::Overcome(Result& result, std::optional<Conflict>& conflict, const std::set<size_t>& fixed,
                          bool may_go_back) {
  const Conflict obstacle = *conflict;
  const std::vector<Move> moves = MovesFor(obstacle, result.choice, fixed);
  const size_t direct = may_go_back ? moves.size() : std::min(moves.size(), kMostMovesBack);
  const size_t indirect = may_go_back ? std::min(moves.size(), kMostMovesBack) : 0;
  Result trial = result;
  for (size_t i = 0; i < direct + indirect && effort_ < effort_limit_; ++i) {
    const Move& move = moves[i < direct ? i : i - direct];
    std::optional<Conflict> next = Try(move.choice, trial);
    if (i >= direct) {
      std::set<size_t> held = fixed;
      held.insert(move.unknown);
      while (!IsFurther(next, obstacle) && Overcome(trial, next, held, false)) {
      }
    }
    if (!IsFurther(next, obstacle)) continue;
    result = std::move(trial);
    conflict = std::move(next);
    return true;
  }
  return false;
}

// Returns the conflict that it cannot overcome, if any.
std::optional<Conflict> SizeSearch::Advance(Result& result, const std::set<size_t>& fixed) {
  std::optional<Conflict> conflict = Try(result.choice, result);
  while (conflict) {
    effort_limit_ = std::min(effort_ + kEffortPerConflict, kMostEffort);
    if (!Overcome(result, conflict, fixed, true)) break;
  }
  return conflict;
}

SizeSearch::Result SizeSearch::Settle(Result start, const std::set<size_t>& fixed) {
  while (const std::optional<Conflict> conflict = Advance(start, fixed)) {
    start.unsettled.insert(conflict->node);
    if (start.unsettled.size() >= kMostUnsettled) break;
  }
  return start;
}

std::optional<SizeSearch::Result> SizeSearch::SettleFully(Result start, const std::set<size_t>& fixed) {
  if (effort_ >= kMostEffort || Advance(start, fixed)) return std::nullopt;
  return start;
}

}  // namespace tf2onnx::cli
