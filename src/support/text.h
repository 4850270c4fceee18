#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf2onnx {

// Escapes control characters, direction overrides and invalid UTF-8, so that a name from a model stays text.
std::string Printable(std::string_view text);
// Printable, in single quotes, and shortened if it is very long.
std::string Quoted(std::string_view text);
// "'a', 'b', 'c' and 12 more"
std::string QuotedList(const std::vector<std::string>& names, size_t limit = 12);
bool IsValidUtf8(std::string_view text);

// The candidates nearest to `name` by edit distance, best first.
std::vector<std::string> NearestNames(std::string_view name, const std::vector<std::string>& candidates,
                                      size_t limit = 5);

// "1 node", "2 nodes"
std::string Count(int64_t count, std::string_view noun);
// "97.5 MB"
std::string HumanBytes(uint64_t bytes);

}  // namespace tf2onnx
