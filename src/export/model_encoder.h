#pragma once

#include <string>
#include <vector>

#include "export/export.h"
#include "schema/onnx_wire.h"

namespace tf2onnx {

// A constant that is large enough to be streamed.
struct Weight {
  std::string name;
  Tensor tensor;     // Its bytes are those of the file.
  Message header{};  // The TensorProto without them.
};

// Where a weight is stored outside the model's own file.
struct ExternalLocation {
  std::string file;
  uint64_t offset = 0;
};

// A serialized ModelProto with a gap for the weights.
struct EncodedModel {
  Message before_graph;
  Message before_weights;  // These two are parts of the graph.
  Message after_weights;
  Message after_graph;
  std::vector<Weight> weights;
  ExportSummary summary;  // Without files and bytes.
  std::vector<std::string> value_names;

  // The model up to a gap of this size, and from there on.
  std::string Head(uint64_t gap) const;
  std::string Tail() const { return after_weights.bytes() + after_graph.bytes(); }
  // The whole model, given one location for each weight.
  std::string WithExternalWeights(const std::vector<ExternalLocation>& locations) const;
};

EncodedModel EncodeModel(const Graph& graph, const Target& target, const ExportOptions& options);

// The bytes by which a model says that a weight is in this external file.
std::string EncodedLocation(const std::string& file);

// What precedes a weight's elements when they are in the gap.
std::string InlineWeightPrefix(const Weight& weight);

}  // namespace tf2onnx
