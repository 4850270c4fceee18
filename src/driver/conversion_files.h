#pragma once

#include <memory>

#include "driver/file_plan.h"
#include "driver/pipeline.h"
#include "export/output_file.h"
#include "import/input_files.h"

namespace tf2onnx {

// What one conversion reads and writes. Outputs wait in temporary files, so that a caller can finish its own output,
// such as a report, before any of them appears.
struct ConversionFiles {
  // Plans the model's files and the outputs that the options name, and throws if they clash.
  explicit ConversionFiles(const PipelineOptions& options);
  ConversionFiles(const ConversionFiles&) = delete;
  ConversionFiles& operator=(const ConversionFiles&) = delete;

  void Publish() const;
  void Discard();

  FilePlan plan;
  std::shared_ptr<InputFiles> inputs;  // Adds each file that is opened to the plan.
  StagedModel model;
  std::unique_ptr<OutputFile> frozen_graph;
  std::unique_ptr<OutputFile> value_map;
};

// RunPipeline without the publishing. Outputs are staged only if the result has no `error`.
PipelineResult StageConversion(const PipelineOptions& options, ConversionFiles& files);

}  // namespace tf2onnx
