#include "cli/verify/compare.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace tf2onnx::cli {
namespace {

std::string Position(size_t offset, const Ints& dims) {
  Ints index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis]) {
    index[axis] = static_cast<int64_t>(offset % dims[axis]);
  }
  return absl::StrCat("[", absl::StrJoin(index, ","), "]");
}

std::string Shown(const std::string& text) { return Quoted(text); }
std::string Shown(int64_t number) { return absl::StrCat(number); }
std::string Shown(double number) { return absl::StrFormat("%.7g", number); }

template <typename T, typename Matches>
Comparison CompareElements(const std::vector<T>& actual, const std::vector<T>& expected, const Ints& dims,
                           const Matches& matches) {
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!matches(actual[i], expected[i]) && wrong++ == 0) first = i;
  }
  if (wrong == 0) return {true, "equal"};
  return {false, absl::StrCat(wrong, " of ", actual.size(), " values differ; at ", Position(first, dims), " it is ",
                              Shown(actual[first]), ", not ", Shown(expected[first]))};
}

// An array may be nothing but rounding errors, as x - mean(x) is for equal elements, so the scale has a floor.
double ScaleOf(const Tensor& tensor) {
  double largest = 0.01;
  for (const double element : tensor.ToDoubles()) {
    if (std::isfinite(element)) largest = std::max(largest, std::abs(element));
  }
  return largest;
}

Comparison CompareFloats(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const bool is_half = WidthOf(actual.dtype()) == 2;
  const double relative = tolerance.relative.value_or(is_half ? kHalfPrecisionTolerance : 1e-3);
  const double absolute =
      AbsoluteToleranceOf(actual.dtype(), tolerance) * (tolerance.is_scaled ? ScaleOf(expected) : 1);
  double largest = 0;
  const Comparison result =
      CompareElements(actual.ToDoubles(), expected.ToDoubles(), actual.dims(), [&](double got, double wanted) {
        if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return true;
        const double error = std::isfinite(got) && std::isfinite(wanted) ? std::abs(got - wanted) : INFINITY;
        largest = std::max(largest, error);
        return std::isfinite(error) && error <= absolute + (relative * std::abs(wanted));
      });
  return {result.matches,
          absl::StrFormat("largest error %.3g%s", largest, result.matches ? "" : "; " + result.description)};
}

Deviation ErrorsOf(const std::vector<double>& got, const std::vector<double>& wanted) {
  double largest = 0;
  double squared_errors = 0;
  double squared_got = 0;
  double squared_wanted = 0;
  double dot = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(got[i]) || !std::isfinite(wanted[i])) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      return {INFINITY, INFINITY, 0};
    }
    const double error = got[i] - wanted[i];
    largest = std::max(largest, std::abs(error));
    squared_errors += error * error;
    squared_got += got[i] * got[i];
    squared_wanted += wanted[i] * wanted[i];
    dot += got[i] * wanted[i];
  }
  if (largest == 0) return {};
  const double norms = std::sqrt(squared_got) * std::sqrt(squared_wanted);
  return {largest, std::sqrt(squared_errors / squared_wanted), norms > 0 ? dot / norms : 0};
}

// Logits are masked with a huge negative number, beside which no error shows. This sets those to 0 in both, and returns
// whether there were any. Values count as a mask only if they are far from all the others.
bool ClearMasked(std::vector<double>& got, std::vector<double>& wanted) {
  constexpr double kHighestMasked = -9000;  // The mildest mask in use adds -10000.
  constexpr double kLeastGap = 100;
  double least_masked = INFINITY;
  double largest_other = 0;
  for (const double value : wanted) {
    if (!std::isfinite(value)) continue;
    if (value <= kHighestMasked) {
      least_masked = std::min(least_masked, -value);
    } else {
      largest_other = std::max(largest_other, std::abs(value));
    }
  }
  if (std::isinf(least_masked) || largest_other == 0 || least_masked < kLeastGap * largest_other) return false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] <= kHighestMasked) got[i] = wanted[i] = 0;
  }
  return true;
}

}  // namespace

double AbsoluteToleranceOf(DType dtype, const Tolerance& tolerance) {
  return tolerance.absolute.value_or(WidthOf(dtype) == 2 ? kHalfPrecisionTolerance : 1e-4);
}

Comparison Compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  // NumPy widens numbers readily, so only the kind of type has to agree.
  const bool are_floats = IsFloat(actual.dtype()) && IsFloat(expected.dtype());
  const bool are_integers = IsInteger(actual.dtype()) && IsInteger(expected.dtype());
  if (actual.dims() != expected.dims() || !(are_floats || are_integers || actual.dtype() == expected.dtype())) {
    return {false, absl::StrCat("expected ", TypeText(expected))};
  }
  if (are_floats) return CompareFloats(actual, expected, tolerance);
  const auto equal = [](const auto& a, const auto& b) { return a == b; };
  if (actual.dtype() == DType::kString) {
    return CompareElements(actual.ToStrings(), expected.ToStrings(), actual.dims(), equal);
  }
  return CompareElements(actual.ToInts(), expected.ToInts(), actual.dims(), equal);
}

std::string VerdictLine(std::string_view name, const Tensor& actual, const Comparison& comparison) {
  return VerdictLine(comparison.matches ? "ok" : "MISMATCH", name, actual, comparison.description);
}

std::string VerdictLine(std::string_view verdict, std::string_view name, const Tensor& actual,
                        std::string_view detail) {
  return absl::StrFormat("  %-8s  %s %s  %s\n", verdict, Printable(name), TypeText(actual), detail);
}

Deviation DeviationOf(const Tensor& actual, const Tensor& expected) {
  std::vector<double> got = actual.ToDoubles();
  std::vector<double> wanted = expected.ToDoubles();
  Deviation deviation = ErrorsOf(got, wanted);
  const int64_t width = actual.rank() > 0 ? actual.dims().back() : 0;
  for (int64_t start = 0; width > 1 && start < actual.size(); start += width) {
    const auto top = [&](const std::vector<double>& x) {
      return std::max_element(x.begin() + start, x.begin() + start + width) - x.begin();
    };
    ++deviation.rows;
    // Any of several equal maxima will do.
    if (top(got) == top(wanted) || wanted[top(got)] == wanted[top(wanted)]) ++deviation.agreeing_rows;
  }
  if (ClearMasked(got, wanted)) deviation.Include(ErrorsOf(got, wanted));
  return deviation;
}

std::optional<double> Deviation::Top1Agreement() const {
  if (rows == 0) return std::nullopt;
  return static_cast<double>(agreeing_rows) / static_cast<double>(rows);
}

void Deviation::Include(const Deviation& other) {
  largest_error = std::max(largest_error, other.largest_error);
  relative_error = std::max(relative_error, other.relative_error);
  cosine = std::min(cosine, other.cosine);
  rows += other.rows;
  agreeing_rows += other.agreeing_rows;
}

std::string Deviation::ToString() const {
  return absl::StrFormat("largest error %.3g, relative error %.3g, cosine %.6f%s", largest_error, relative_error,
                         cosine, rows > 0 ? absl::StrCat(", top-1 agreement ", agreeing_rows, " of ", rows) : "");
}

std::string TypeText(const Tensor& tensor) {
  return absl::StrCat(tensor.dtype(), "[", absl::StrJoin(tensor.dims(), ","), "]");
}

}  // namespace tf2onnx::cli
