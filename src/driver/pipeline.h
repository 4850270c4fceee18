#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/boundary.h"
#include "export/export.h"
#include "import/import.h"
#include "lower/lowerer.h"
#include "quantize/quantize.h"

namespace tf2onnx {

// Called with the IR after a stage: "import", "lower", or a pass. After a failure it is called once more, as
// "failed", with the TensorFlow graph. Trying a higher opset repeats the stages from "lower" on.
using StageObserver = std::function<void(const std::string& stage, const Graph&, const Diagnostics&)>;

struct PipelineOptions {
  ImportOptions input;
  BoundaryOptions boundary{};
  LowerOptions lowering{};
  ExportOptions output{};           // With an empty path, nothing is written.
  std::string frozen_graph_path{};  // Where to write the imported graph too, as a GraphDef.
  std::string value_map_path{};     // Where to write which tensor of the source each value of the model holds.
  std::optional<int> opset{};       // If not given, the runtime's default, or the lowest above it that the model needs.
  std::string runtime{};            // As --target names it. The default one if empty.
  bool optimize = true;
  bool half_precision = false;
  Quantization quantization = Quantization::kNone;
  std::vector<std::string> disabled_passes{};
  std::string explained_rule{};        // Gets notes on where it matched, and why it did not.
  const Registry* registry = nullptr;  // The built-in one if null.
  StageObserver on_stage{};
};

struct PipelineResult {
  Diagnostics diagnostics;
  // A failure that is not one node's.
  std::optional<Error> error;
  // Set if a model was written.
  std::optional<ExportSummary> summary;
  std::vector<ParsedInput> parsed_inputs;
  int opset = 0;  // The last that was tried.
  double seconds = 0;
  // Freeing a large graph takes a noticeable time, which a program that is about to exit can save by keeping these.
  std::vector<std::shared_ptr<const Graph>> graphs;

  int ExitCode() const;
};

// Imports, lowers, optimizes, legalizes and writes a model. Failures are returned, not thrown.
PipelineResult RunPipeline(const PipelineOptions& options);

// What `on_stage` is called with, in order, if nothing fails.
std::vector<std::string> StageNames(const PipelineOptions& options);

// The opset that a conversion tries first.
int FirstOpset(const PipelineOptions& options);

// The names that `disabled_passes` takes, beside the ids of workarounds.
std::vector<std::string> OptionalPassNames();

}  // namespace tf2onnx
