#pragma once

#include <memory>
#include <optional>
#include <set>

#include "cli/verify/inputs/onnx_model.h"
#include "cli/verify/inputs/requirements.h"

namespace tf2onnx::cli {

struct PlannedInput {
  Ints dims;
  std::optional<Ints> elements{};  // Of an input that is itself a shape, an axis or the like.

  bool operator==(const PlannedInput&) const = default;
};
// One for each input of a model.
using InputPlan = std::vector<PlannedInput>;

// The first node that cannot take its operands. The outputs, with their declared shapes, count as nodes after the last.
struct Conflict {
  int64_t node = 0;
  Ints operands;
  std::vector<Disagreement> disagreements;  // Empty if it is not known what would help.
  std::set<int64_t> numbers;                // The operands' sizes and small elements.
};

// A run of a model that computes only shapes, and the small tensors that they depend on.
struct DryRun {
  std::optional<Conflict> conflict;
  // The nodes up to there, in one list: the branches that may be taken, and one iteration of each loop.
  std::unique_ptr<Graph> graph;
  Values inputs;
  bool is_costly = false;  // Some tensor or convolution is too large for a quick check.
};

// Conflicts of the `excused` nodes only leave their results unknown.
DryRun RunDry(const OnnxModel& model, const InputPlan& plan, const std::set<int64_t>& excused);

}  // namespace tf2onnx::cli
