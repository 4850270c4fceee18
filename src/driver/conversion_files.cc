#include "driver/conversion_files.h"

#include "import/model_files.h"

namespace tf2onnx {
namespace {

constexpr const char* kModelRole = "the model's file";

}  // namespace

ConversionFiles::ConversionFiles(const PipelineOptions& options)
    : inputs(std::make_shared<InputFiles>([this](const std::string& path) { plan.WillRead(path, kModelRole); })) {
  for (const std::string& path : FilesOfModel(options.input.path, options.input.format)) {
    plan.WillRead(path, kModelRole);
  }
  if (!options.output.path.empty()) {
    plan.WillWrite(options.output.path, "--output");
    // Whether the weights need a file of their own is known only at the end.
    if (!IsZip(options.output)) plan.WillWrite(DataPathOf(options.output.path), "the data file of --output");
  }
  if (!options.frozen_graph_path.empty()) plan.WillWrite(options.frozen_graph_path, "--output-frozen-graph");
  if (!options.value_map_path.empty()) plan.WillWrite(options.value_map_path, "--value-map");
}

void ConversionFiles::Publish() const {
  model.Publish();
  if (frozen_graph) frozen_graph->Publish();
  if (value_map) value_map->Publish();
}

void ConversionFiles::Discard() {
  model = {};
  frozen_graph.reset();
  value_map.reset();
}

}  // namespace tf2onnx
