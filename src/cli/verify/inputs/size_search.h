#pragma once

#include "cli/verify/inputs/unknowns.h"

namespace tf2onnx::cli {

// Looks for sizes with which a model runs, starting from a guess. It makes a dry run, and tries changes to the unknowns
// behind the first conflict until the run gets further. A decoder whose unknowns are all guessed as 64 first
// concatenates a cache of batch 64 with keys of batch 3, so the caches' batch becomes 3. Then it adds a mask of length
// 64 to scores of length 128, so that becomes 128.
//
// The effort is bounded, so a conflict may remain. Only the runtime can tell whether that one is real.
class SizeSearch {
 public:
  struct Result {
    Choice choice;
    std::set<int64_t> unsettled{};  // Nodes.
    bool is_costly = false;
  };

  SizeSearch(const OnnxModel& model, const Unknowns& unknowns) : model_(model), unknowns_(unknowns) {}

  // Leaves the `fixed` unknowns as they are, and the nodes that are unsettled from the start alone.
  Result Settle(Result start, const std::set<size_t>& fixed);
  // Like Settle, but gives up at the first conflict that it cannot settle.
  std::optional<Result> SettleFully(Result start, const std::set<size_t>& fixed);

 private:
  struct Move {
    Choice choice;
    size_t unknown;
  };

  std::optional<Conflict> Try(const Choice& choice, Result& result);
  std::optional<Conflict> Advance(Result& result, const std::set<size_t>& fixed);
  bool Overcome(Result& result, std::optional<Conflict>& conflict, const std::set<size_t>& fixed, bool may_go_back);
  std::vector<Move> MovesFor(const Conflict& conflict, const Choice& choice, const std::set<size_t>& fixed) const;

  const OnnxModel& model_;
  const Unknowns& unknowns_;
  // In nodes visited.
  int64_t effort_ = 0;
  int64_t effort_limit_ = 0;
};

}  // namespace tf2onnx::cli
