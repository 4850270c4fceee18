#pragma once

#include <array>
#include <functional>
#include <map>

#include "cli/verify/inputs/onnx_model.h"

namespace tf2onnx::cli {

inline constexpr size_t kGeneratedRuns = 2;

// In the order of the model's inputs.
using Feeds = std::vector<Tensor>;

// What the runtime makes of some inputs.
struct Trial {
  std::optional<std::string> failure;
  bool gives_numbers = true;  // False if the outputs hold only NaN and infinities.
};

struct GeneratedInputs {
  std::array<Feeds, kGeneratedRuns> runs;
  std::vector<std::string> warnings{};  // On what these inputs leave untested.
};

// Seeded inputs for two runs, at different sizes that the model's shapes allow. `sizes` fixes named dimensions, with
// one size or one for each run. Where `run` fails, others are tried; if none works, the first are returned.
GeneratedInputs GenerateInputs(const OnnxModel& model, const std::map<std::string, Ints>& sizes,
                               const std::function<Trial(const Feeds&)>& run);

}  // namespace tf2onnx::cli
