#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "export/model_encoder.h"
#include "export/output_file.h"

namespace tf2onnx {

// Writes each tensor's bytes as one uncompressed entry, and returns the size of the archive.
uint64_t WriteZip(const std::vector<Weight>& entries, const OutputFile& file,
                  const std::function<void(uint64_t bytes)>& on_written);

}  // namespace tf2onnx
