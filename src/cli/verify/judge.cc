#include "cli/verify/judge.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

namespace tf2onnx::cli {
namespace {

// A lone value near zero has a large relative error, and a lone class or flag may well be zero.
constexpr int64_t kFewElements = 8;
constexpr double kMostRequantizationError = 0.05;
constexpr double kErrorOfTypicalValue = 1e-3;
constexpr double kLeastEqualShare = 0.9;

// Why a match with these values proves nothing, if that is so.
std::optional<std::string> Blankness(const Tensor& expected, double absolute_tolerance) {
  if (expected.size() == 0) return "it is empty";
  if (!HasNumbers(expected)) return "it is all NaN or infinite";
  const bool is_float = IsFloat(expected.dtype());
  if (expected.dtype() == DType::kString || (!is_float && expected.size() <= kFewElements)) return std::nullopt;
  double largest = 0;
  for (const double value : expected.ToDoubles()) largest = std::max(largest, std::isnan(value) ? 0 : std::abs(value));
  if (largest == 0) return "it is all zeros";
  if (!is_float || largest > absolute_tolerance) return std::nullopt;
  return absl::StrFormat("it is within the tolerance of %g from zero", absolute_tolerance);
}

Finding Match(const Tensor& expected, double absolute_tolerance, const std::string& detail) {
  const std::optional<std::string> blankness = Blankness(expected, absolute_tolerance);
  return blankness ? Finding{Verdict::kBlank, *blankness} : Finding{Verdict::kOk, detail};
}

// Unlike a mean, it ignores the huge values that mask some logits.
double MedianMagnitude(const Tensor& tensor) {
  std::vector<double> magnitudes = tensor.ToDoubles();
  for (double& value : magnitudes) value = std::isfinite(value) ? std::abs(value) : 0;
  const auto middle = magnitudes.begin() + ((std::ssize(magnitudes) - 1) / 2);
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

template <typename T>
bool AreMostlyEqual(const std::vector<T>& a, const std::vector<T>& b) {
  double equal = 0;
  for (size_t i = 0; i < a.size(); ++i) equal += a[i] == b[i] ? 1 : 0;
  return equal >= kLeastEqualShare * static_cast<double>(a.size());
}

// A near tie may change a class, a token or the number of boxes.
Finding JudgeChoices(const Port& port, const Tensor& actual, const Tensor& expected) {
  const std::string detail = Compare(actual, expected, {}).description;
  if (actual.dims() != expected.dims()) {
    return {actual.rank() == expected.rank() && port.Fits(expected) ? Verdict::kDiffers : Verdict::kMismatch, detail};
  }
  const bool is_close = actual.dtype() == DType::kString ? AreMostlyEqual(actual.ToStrings(), expected.ToStrings())
                                                         : AreMostlyEqual(actual.ToInts(), expected.ToInts());
  return is_close ? Match(expected, 0, detail) : Finding{Verdict::kDiffers, detail};
}

}  // namespace

bool HasNumbers(const Tensor& tensor) {
  if (!IsFloat(tensor.dtype())) return tensor.size() > 0;
  return std::ranges::any_of(tensor.ToDoubles(), [](double value) { return std::isfinite(value); });
}

Finding Judge(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const Comparison comparison = Compare(actual, expected, tolerance);
  if (!comparison.matches) return {Verdict::kMismatch, comparison.description};
  return Match(expected, AbsoluteToleranceOf(actual.dtype(), tolerance), comparison.description);
}

Finding JudgeOptimized(const Tensor& actual, const Tensor& unoptimized, const Tolerance& tolerance, bool is_quantized) {
  Finding exact = Judge(actual, unoptimized, tolerance);
  const DType dtype = actual.dtype();
  const bool is_rounded = IsFloat(dtype) || (IsInteger(dtype) && WidthOf(dtype) <= 2);
  if (exact.verdict != Verdict::kMismatch || tolerance.relative || tolerance.absolute || !is_rounded ||
      actual.dims() != unoptimized.dims()) {
    return exact;
  }
  if (!is_quantized) {
    // A sum that happens to be near zero has the error of its neighbours.
    const double absolute = AbsoluteToleranceOf(dtype, {}) + (kErrorOfTypicalValue * MedianMagnitude(unoptimized));
    return Judge(actual, unoptimized, {.relative = std::nullopt, .absolute = absolute});
  }
  const Deviation deviation = DeviationOf(actual, unoptimized);
  const bool is_one_level = IsInteger(actual.dtype()) && deviation.largest_error <= 1;
  if (!is_one_level && !(deviation.relative_error <= kMostRequantizationError)) return exact;
  return {Verdict::kOk, deviation.ToString()};
}

Finding JudgeRoughly(const Port& port, const Tensor& actual, const Tensor& in_float, double most_relative_error) {
  if (!IsFloat(actual.dtype()) || actual.dims() != in_float.dims()) return JudgeChoices(port, actual, in_float);
  const Deviation deviation = DeviationOf(actual, in_float);
  Finding finding = {Verdict::kMismatch, deviation.ToString()};
  if (deviation.relative_error <= most_relative_error) {
    finding = Match(in_float, 0, finding.detail);
  } else if (actual.size() <= kFewElements && deviation.largest_error <= kHalfPrecisionTolerance) {
    finding = Match(in_float, kHalfPrecisionTolerance, finding.detail);
  }
  finding.deviation = deviation;
  return finding;
}

Finding JudgeHalf(const Port& port, const Tensor& actual, const Tensor& expected, const Tolerance& tolerance,
                  double most_relative_error) {
  Finding by_element = Judge(actual, expected, tolerance);
  if (by_element.verdict == Verdict::kMismatch || !IsFloat(actual.dtype())) return by_element;
  const Finding as_whole = JudgeRoughly(port, actual, expected, most_relative_error);
  // An output that is only rounding noise has any relative error.
  Finding as_float = Judge(actual, expected, {});
  if (as_whole.verdict == Verdict::kMismatch && as_float.verdict != Verdict::kMismatch) return as_float;
  return {as_whole.verdict, as_whole.detail};
}

}  // namespace tf2onnx::cli
