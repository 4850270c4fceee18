#include "driver/option_values.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "runtimes/runtime.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// ONNX stores it as a protobuf string.
void CheckIsUtf8(std::string_view flag, const std::string& domain) {
  if (!IsValidUtf8(domain)) UsageError(flag, " takes UTF-8 text, not ", Quoted(domain));
}

}  // namespace

void SetTarget(PipelineOptions& options, const std::string& name) {
  // tf2onnx's names for runtimes that need nothing special here.
  if (name == "rs4" || name == "rs5" || name == "rs6" || name == "caffe2" || name == "nhwc") return;
  options.runtime = RuntimeNamed(name).id;
}

void SetGraphName(PipelineOptions& options, const std::string& name) {
  if (name.empty() || !IsValidUtf8(name)) UsageError("--graph-name takes UTF-8 text, not ", Quoted(name));
  options.output.graph_name = name;
}

void AddCustomOp(PipelineOptions& options, const std::string& op, const std::string& domain) {
  if (op.empty()) UsageError("--custom-ops takes OP or OP:DOMAIN, not ", Quoted(":" + domain));
  CheckIsUtf8("--custom-ops", domain);
  options.lowering.custom_ops[op] = domain.empty() ? kDefaultCustomDomain : domain;
}

void AddExtraOpset(PipelineOptions& options, const std::string& domain, int version) {
  if (domain.empty() || version < 0) {
    UsageError("--extra-opset takes DOMAIN:VERSION, not ", Quoted(absl::StrCat(domain, ":", version)));
  }
  CheckIsUtf8("--extra-opset", domain);
  options.output.extra_opsets[domain] = version;
}

void AddInput(ImportOptions& options, InputSpec input) {
  for (const int64_t size : input.shape.value_or(Ints{})) {
    if (size < -1) UsageError("--inputs has the dimension '", size, "'; give a size, or -1 for a dynamic one");
  }
  options.inputs.push_back(std::move(input));
}

void AddDimNames(PipelineOptions& options, InputDimNames dims) {
  const auto is_word_character = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  for (std::string& name : dims.names) {
    if (name == "_") name.clear();
    if (!name.empty() && (absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, is_word_character))) {
      UsageError("--dim-names needs identifiers, or _ to skip an axis, not ", Quoted(name));
    }
  }
  options.boundary.dim_names.push_back(std::move(dims));
}

}  // namespace tf2onnx
