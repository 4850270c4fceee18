#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "schema/target.h"

namespace tf2onnx {

class OutputFile;

struct ExportOptions {
  std::string path;
  std::string producer_version{};
  // Weights go to PATH.data even below protobuf's limit of 2 GiB.
  bool external_data = false;
  // Versions of custom domains.
  std::map<std::string, int> extra_opsets{};
  int jobs = 0;
  std::function<void(uint64_t written, uint64_t total)> on_progress{};
  std::string graph_name = "model";
  // If set, receives the model instead of a file.
  std::string* buffer = nullptr;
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

// A model in temporary files, which go away unless it is published.
struct StagedModel {
  ExportSummary summary;
  std::vector<std::string> value_names;  // By id. Empty for a constant, and for a value that the file lacks.
  std::shared_ptr<OutputFile> model;     // Null if there is nothing to publish.
  std::shared_ptr<OutputFile> data;      // Null without external data.

  void Publish() const;
};

// Checks a legalized graph with ONNX's checker and writes it.
StagedModel StageModel(const Graph& graph, const Target& target, const ExportOptions& options);

// Where the external data of a model goes, unless it is in a zip with the model.
std::string DataPathOf(const std::string& model_path);
bool IsZip(const ExportOptions& options);

}  // namespace tf2onnx
