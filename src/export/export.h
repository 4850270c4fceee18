#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "schema/target.h"

namespace tf2onnx {

struct ExportOptions {
  std::string path;
  std::string producer_version{};
  // Weights go to PATH.data even below protobuf's limit of 2 GiB.
  bool external_data = false;
  // Versions of custom domains.
  std::map<std::string, int> extra_opsets{};
  int jobs = 0;
  std::function<void(uint64_t written, uint64_t total)> on_progress{};
};

// An input or output as the file declares it.
struct ExportedValue {
  std::string name;
  DType dtype = DType::kInvalid;
  std::optional<std::vector<std::string>> dims;  // Numbers or names; absent if the rank is unknown.
};

struct ExportSummary {
  std::vector<ExportedValue> inputs;
  std::vector<ExportedValue> outputs;
  std::map<std::string, int64_t> op_counts;
  std::vector<std::string> files;
  uint64_t bytes = 0;
};

// Checks a legalized graph with ONNX's checker and writes it. On failure, existing files are left as they were.
ExportSummary ExportModel(const Graph& graph, const Target& target, const ExportOptions& options);

}  // namespace tf2onnx
