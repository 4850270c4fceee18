#pragma once

#include <optional>
#include <string>

#include "tensor/tensor.h"

namespace tf2onnx::cli {

// A float matches if |actual - expected| <= absolute + relative * |expected|. The defaults depend on its type.
struct Tolerance {
  std::optional<double> relative;
  std::optional<double> absolute;
  bool is_scaled = false;  // `absolute` is a fraction of the largest finite expected magnitude.
};

inline constexpr double kHalfPrecisionTolerance = 1e-2;

struct Comparison {
  bool matches = false;
  std::string description;
};

// NaN equals NaN. Values other than floats must be equal.
Comparison Compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance);

// "  ok        NAME float32[2,3]  largest error 1e-07", and a line break.
std::string VerdictLine(std::string_view name, const Tensor& actual, const Comparison& comparison);

// How far the result of a model in lower precision is from the float model's. Both are floats of one shape.
struct Deviation {
  double largest_error = 0;
  double relative_error = 0;  // The norm of the errors over that of the expected values.
  double cosine = 1;
};

// Equal values that are not finite are left out, and unequal ones make the errors infinite.
Deviation DeviationOf(const Tensor& actual, const Tensor& expected);

// "float32[2,3]"
std::string TypeText(const Tensor& tensor);

}  // namespace tf2onnx::cli
