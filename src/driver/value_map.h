#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/boundary.h"
#include "export/export.h"
#include "export/output_file.h"
#include "import/import.h"

namespace tf2onnx {

struct ValueMapSources {
  const Graph& source;  // As imported. Both graphs have tracked provenance.
  ModelFormat format;
  const std::vector<ParsedInput>& parsed_inputs;
  const Graph& model;
  const TransposedPorts& transposed;
  const StagedModel& written;
};

// Writes the JSON of --value-map, which docs/verify.md describes.
std::unique_ptr<OutputFile> StageValueMap(const ValueMapSources& sources, const std::string& path);

}  // namespace tf2onnx
