#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/verify/session.h"

namespace tf2onnx::cli {

// The arrays of an .npz file, matched with a model's ports.
struct Sample {
  std::vector<Tensor> feeds;               // In the order of the inputs, and in their types.
  std::map<std::string, Tensor> expected;  // By the output's name.
};

// A missing input, or an array that fits no port, is a usage error.
Sample ReadSample(const std::string& path, const Session& session);

}  // namespace tf2onnx::cli
