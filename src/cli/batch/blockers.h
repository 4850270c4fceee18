#pragma once

#include <compare>

#include "cli/batch/job.h"

namespace tf2onnx::cli {

// Something that keeps models from converting.
struct Blocker {
  std::string kind;  // "op", "layer", or a cause such as "timeout".
  std::string name;  // The op, the layer's class, or the cause in words.

  auto operator<=>(const Blocker&) const = default;
};

// Each with the number of models that it blocks, worst first. Every failed model has at least one.
std::vector<std::pair<Blocker, int64_t>> RankBlockers(const std::vector<Outcome>& outcomes);

}  // namespace tf2onnx::cli
