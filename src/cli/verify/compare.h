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

// What `Compare` allows a float of this type, however near to zero it is.
double AbsoluteToleranceOf(DType dtype, const Tolerance& tolerance);

// "  ok        NAME float32[2,3]  largest error 1e-07", and a line break.
std::string VerdictLine(std::string_view name, const Tensor& actual, const Comparison& comparison);

// The same with another word.
std::string VerdictLine(std::string_view verdict, std::string_view name, const Tensor& actual, std::string_view detail);

// How far the result of a model in lower precision is from the float model's. Both are numbers of one shape.
struct Deviation {
  double largest_error = 0;
  double relative_error = 0;  // The norm of the errors over that of the expected values.
  double cosine = 1;
  // Along the last axis, if that has several elements. A row agrees if its largest element is in the same place.
  int64_t rows = 0;
  int64_t agreeing_rows = 0;

  std::optional<double> Top1Agreement() const;
  // Takes the worse of each error, and counts the rows of both.
  void Include(const Deviation& other);
  std::string ToString() const;
};

// Equal values that are not finite are left out, and unequal ones make the errors infinite.
Deviation DeviationOf(const Tensor& actual, const Tensor& expected);

// "float32[2,3]"
std::string TypeText(const Tensor& tensor);

}  // namespace tf2onnx::cli
