#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/import.h"
#include "import/interface.h"

namespace tf2onnx {

// The flags that choose one of the functions that a model offers.
struct EntryPoint {
  std::optional<std::string> tags{};
  std::optional<std::string> signature{};
  std::optional<std::string> same_as{};  // The first signature with these tags that is identical to this one.
};

// What can be told of a model without importing it.
struct Outline {
  ModelFormat format = ModelFormat::kDetect;
  std::vector<EntryPoint> entry_points;  // At least one.
  std::map<std::string, int64_t> tflite_op_counts{};
};

Outline ReadOutline(const std::string& path, ModelFormat format);
// Of the entry point that the options choose. Throws if the file that declares it cannot be read.
Interface ReadInterface(const ImportOptions& options);

// The flag that takes this format, without its dashes: "saved-model".
std::string_view NameOf(ModelFormat format);

}  // namespace tf2onnx
