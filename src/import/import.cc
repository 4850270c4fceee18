#include "import/import.h"

#include "import/graph_proto.h"
#include "tf/normalize.h"

namespace tf2onnx {

std::unique_ptr<Graph> ImportModel(const ImportOptions& options, Diagnostics& diagnostics) {
  tf::Program program;
  program.graph = Reading(options.path, [&] { return ParseGraphDef(Bytes::MapFile(options.path), options.path); });
  for (const InputSpec& input : options.inputs) program.feeds.push_back({input.name, input.name, input.shape});
  for (const std::string& output : options.outputs) program.fetches.push_back({output, output});
  program.feeds_are_complete = false;
  program.use_default = options.use_default;
  program.ignore_default = options.ignore_default;
  program.state_as_io = options.state_as_io;
  return tf::Normalize(program, diagnostics);
}

}  // namespace tf2onnx
