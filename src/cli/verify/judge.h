#pragma once

#include <string>

#include "cli/verify/session.h"
#include "cli/verify/verify.h"

// The verdict on one output of one run.

namespace tf2onnx::cli {

struct Finding {
  Verdict verdict;
  std::string detail;
  std::optional<Deviation> deviation{};
};

// Whether some element is neither NaN nor infinite.
bool HasNumbers(const Tensor& tensor);

Finding Judge(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);
// The runtime's fused kernels round in other places than the separate ones, and more so if activations are quantized.
Finding JudgeOptimized(const Tensor& actual, const Tensor& unoptimized, const Tolerance& tolerance, bool is_quantized);
// For a model in lower precision.
Finding JudgeRoughly(const Port& port, const Tensor& actual, const Tensor& in_float, double most_relative_error);
// For a float16 model and a sample. Its absolute tolerance alone would pass any probabilities of many classes.
Finding JudgeHalf(const Port& port, const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                  double most_relative_error);

}  // namespace tf2onnx::cli
