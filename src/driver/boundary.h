#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tf2onnx {

// Names for the dimensions of one input; an empty name skips an axis.
struct InputDimNames {
  std::string input;
  std::vector<std::string> names;
};

// How the model's inputs and outputs should differ from TensorFlow's.
struct BoundaryOptions {
  std::vector<std::string> rename_inputs{};
  std::vector<std::string> rename_outputs{};
  // These three take a value's old name or its new one.
  std::vector<std::string> inputs_as_nchw{};
  std::vector<std::string> outputs_as_nchw{};
  std::vector<InputDimNames> dim_names{};
};

// Before lowering, so that inference sees which dimensions are equal.
void NameInputDims(Graph& model, const BoundaryOptions& options);

// The positions of the inputs and outputs whose channels come first.
struct TransposedPorts {
  std::set<size_t> inputs;
  std::set<size_t> outputs;
};

class Target;
// After lowering, when the ranks of the outputs are known.
TransposedPorts AdaptBoundary(Graph& model, const BoundaryOptions& options, const Target& target);

}  // namespace tf2onnx
