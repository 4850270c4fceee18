#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "driver/pipeline.h"

// Parsers for what users type. They throw usage errors that name `flag`.

namespace tf2onnx::cli {

int ParseInteger(std::string_view flag, std::string_view text);
// Rejects an empty path, which is what an unset shell variable gives.
std::string ParsePath(std::string_view flag, const std::string& text);
// Splits at commas outside brackets, and trims each item. A backslash makes a comma or "[" part of an item.
std::vector<std::string> ParseList(std::string_view text);
// "x:0[-1,28,28,3],y:0"
std::vector<InputSpec> ParseInputs(std::string_view text);
// "x[batch,_,width],y[batch]"
std::vector<InputDimNames> ParseDimNames(std::string_view text);

}  // namespace tf2onnx::cli
