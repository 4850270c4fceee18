#pragma once

#include <vector>

#include "command.h"
#include "driver/pipeline.h"

// Flags that several commands share. They write into `options`, which must outlive them.

namespace tf2onnx::cli {

// Which model to read, and which part of it.
std::vector<Flag> ModelFlags(ImportOptions& options);
// What to make of it.
std::vector<Flag> ConversionFlags(PipelineOptions& options);

}  // namespace tf2onnx::cli
