#include "cli/verify/sample.h"

#include <algorithm>

#include "cli/verify/compare.h"
#include "cli/verify/npz.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

using Arrays = std::map<std::string, Tensor>;

// Python cannot write "x:0" as a keyword, so "x" will do.
const Tensor* FindArray(const Arrays& arrays, const std::string& name) {
  auto found = arrays.find(name);
  if (found == arrays.end() && name.ends_with(":0")) found = arrays.find(name.substr(0, name.size() - 2));
  return found != arrays.end() ? &found->second : nullptr;
}

Tensor SampleInput(const Arrays& sample, const Port& port) {
  const Tensor* given = FindArray(sample, port.name);
  if (given == nullptr) UsageError("the sample has no array for input ", Quoted(port.name));
  if (port.Fits(*given)) {
    if (given->dtype() == port.dtype) return *given;
    if (IsFloat(given->dtype()) && IsFloat(port.dtype)) {
      return Tensor::FromDoubles(port.dtype, given->dims(), given->ToDoubles());
    }
    if (IsInteger(given->dtype()) && IsInteger(port.dtype)) {
      Tensor converted = Tensor::FromInts(port.dtype, given->dims(), given->ToInts());
      if (converted.ToInts() == given->ToInts()) return converted;
    }
  }
  UsageError("input ", Quoted(port.name), " takes ", port.TypeText(), ", but the sample has ", TypeText(*given));
}

// A misspelt output would otherwise go unchecked.
void CheckAllAreUsed(const Arrays& sample, const Session& session) {
  std::vector<std::string> names;
  std::vector<const Tensor*> used;
  for (const auto* ports : {&session.inputs(), &session.outputs()}) {
    for (const Port& port : *ports) {
      names.push_back(port.name);
      used.push_back(FindArray(sample, port.name));
    }
  }
  for (const auto& [name, array] : sample) {
    if (std::ranges::count(used, &array) > 0) continue;
    UsageError("the sample's array ", Quoted(name), " is no input or output; the model has ", QuotedList(names));
  }
}

}  // namespace

Sample ReadSample(const std::string& path, const Session& session) {
  const Arrays arrays = ReadNpz(path);
  CheckAllAreUsed(arrays, session);
  Sample sample;
  for (const Port& port : session.inputs()) sample.feeds.push_back(SampleInput(arrays, port));
  for (const Port& port : session.outputs()) {
    if (const Tensor* expected = FindArray(arrays, port.name)) sample.expected[port.name] = *expected;
  }
  return sample;
}

}  // namespace tf2onnx::cli
