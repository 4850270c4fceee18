#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/attr.h"

// An ONNX file, as far as shapes depend on it. Values are numbered, and ops are spelled as in the IR.

namespace tf2onnx::cli {

inline constexpr int64_t kOmitted = -1;

struct OnnxNode;

struct OnnxGraph {
  Ints inputs;  // Without those that have an initializer.
  Ints outputs;
  std::vector<OnnxNode> nodes;
};

struct OnnxNode {
  int64_t id = 0;  // Grows in the order of the file.
  std::string op;
  Ints inputs;
  Ints outputs;
  Attrs attrs;
  std::vector<OnnxGraph> regions;  // Those of If are {then, else}.
};

struct OnnxValue {
  std::string name;
  // Of an initializer, and of an input or output of the model. Otherwise unknown.
  DType dtype = DType::kInvalid;
  PartialShape dims{};
  std::vector<std::string> dim_names{};
  std::optional<Tensor> constant{};  // Weights are left unread.
};

struct OnnxModel {
  OnnxGraph graph;
  std::vector<OnnxValue> values;

  // In the order of their ids, regions included.
  std::vector<const OnnxNode*> Nodes() const;
};

// For a file that a runtime has loaded, and so has checked.
OnnxModel ReadOnnxModel(const std::string& path);

}  // namespace tf2onnx::cli
