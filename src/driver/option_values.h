#pragma once

#include <cstdint>
#include <string>

#include "driver/pipeline.h"

// Options that the command and the library check in the same way. A bad value is a usage error that names its flag.

namespace tf2onnx {

void SetTarget(PipelineOptions& options, const std::string& name);
void SetGraphName(PipelineOptions& options, const std::string& name);
// An empty domain stands for the default one.
void AddCustomOp(PipelineOptions& options, const std::string& op, const std::string& domain);
void AddExtraOpset(PipelineOptions& options, const std::string& domain, int version);
void AddInput(ImportOptions& options, InputSpec input);
// "_" skips an axis, as an empty name does.
void AddDimNames(PipelineOptions& options, InputDimNames dims);

}  // namespace tf2onnx
