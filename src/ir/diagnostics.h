#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tf2onnx {

// Why one node of the user's model cannot be converted.
struct NodeFailure {
  SourcePtr source;
  std::string reason;
  std::vector<std::string> input_types{};
  int min_opset = 0;  // The lowest opset that avoids the failure, or 0.
  ErrorKind kind = ErrorKind::kUnsupported;
};

NodeFailure FailureOf(SourcePtr source, const Error& error, const Values& inputs);

struct Warning {
  std::string message;
  std::vector<SourcePtr> sources;  // Empty if it concerns the whole model.
};

// Collects what one conversion has to say, so that a run reports every failed node rather than the first.
class Diagnostics {
 public:
  // Nodes that get the same message share one warning.
  void Warn(const std::string& message, const SourcePtr& source = nullptr);
  // A source node keeps its first failure, with the highest opset that any of them asks for.
  void Fail(NodeFailure failure);
  // For choices made on the user's behalf, such as which signature was converted.
  void Note(std::string message) { notes_.push_back(std::move(message)); }

  const std::vector<Warning>& warnings() const { return warnings_; }
  const std::vector<NodeFailure>& failures() const { return failures_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<Warning> warnings_;
  std::vector<NodeFailure> failures_;
  std::vector<std::string> notes_;
  std::set<std::pair<size_t, const Source*>> warned_;
  std::set<const Source*> failed_;
};

// The names of the calls around a node, outermost first.
std::vector<std::string> CallPath(const Source& source);

}  // namespace tf2onnx
