#include "ir/diagnostics.h"

#include <algorithm>

namespace tf2onnx {

NodeFailure FailureOf(SourcePtr source, const Error& error, const Values& inputs) {
  NodeFailure failure{std::move(source), error.what(), {}, error.min_opset(), error.kind()};
  for (const Value* input : inputs) {
    if (input != nullptr) failure.input_types.push_back(input->type().ToString());
  }
  return failure;
}

void Diagnostics::Warn(const std::string& message, const SourcePtr& source) {
  const auto index = static_cast<size_t>(std::ranges::find(warnings_, message, &Warning::message) - warnings_.begin());
  if (index == warnings_.size()) warnings_.push_back({message, {}});
  if (source && warned_.emplace(index, source.get()).second) warnings_[index].sources.push_back(source);
}

void Diagnostics::Fail(NodeFailure failure) {
  if (!failure.source) failure.source = std::make_shared<const Source>();
  if (failed_.insert(failure.source.get()).second) {
    failures_.push_back(std::move(failure));
    return;
  }
  NodeFailure& first = *std::ranges::find(failures_.rbegin(), failures_.rend(), failure.source, &NodeFailure::source);
  if (first.min_opset != 0 && (failure.min_opset == 0 || failure.min_opset > first.min_opset)) {
    first.reason = std::move(failure.reason);
    first.min_opset = failure.min_opset;
  }
}

std::vector<std::string> CallPath(const Source& source) {
  std::vector<std::string> path;
  for (const Source* call = source.caller.get(); call != nullptr; call = call->caller.get()) path.push_back(call->name);
  std::ranges::reverse(path);
  return path;
}

}  // namespace tf2onnx
