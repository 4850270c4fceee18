#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace tf2onnx {

using Table = std::map<std::string, std::string, std::less<>>;

// Reads the LevelDB table that a checkpoint's index is, verifying every block's checksum.
Table ReadTable(std::string_view file);

}  // namespace tf2onnx
