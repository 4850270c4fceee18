#pragma once

#include <string_view>

namespace tf2onnx {

// Progress notes for -v, on standard error. Off until enabled.
void SetVerboseLogging(bool enabled);
void LogVerbose(std::string_view message);

}  // namespace tf2onnx
