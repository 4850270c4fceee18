#pragma once

#include <vector>

#include "cli/command.h"
#include "driver/pipeline.h"

// Flags that several commands share. They write into `options`, which must outlive them.

namespace tf2onnx::cli {

// Which model to read.
std::vector<Flag> PathFlags(ImportOptions& options);
// Which part of it to convert, and how.
std::vector<Flag> ConversionFlags(PipelineOptions& options);
// Only for one model at a time.
Flag FrozenGraphFlag(PipelineOptions& options);
Flag ValueMapFlag(PipelineOptions& options);

// The same flags, which also append themselves to `arguments`, as "--flag" or "--flag=value".
std::vector<Flag> Recording(std::vector<Flag> flags, std::vector<std::string>& arguments);

}  // namespace tf2onnx::cli
