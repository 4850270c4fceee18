#include "cli/batch/job.h"

namespace tf2onnx::cli {

std::vector<std::string> Outcome::Warnings() const {
  std::vector<std::string> messages;
  for (const Json& warning : Member(report, "warnings")) messages.push_back(warning.value("message", ""));
  return messages;
}

}  // namespace tf2onnx::cli
