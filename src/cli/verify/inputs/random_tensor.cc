#include "cli/verify/inputs/random_tensor.h"

#include <algorithm>

namespace tf2onnx::cli {
namespace {

// Attention over a row of zeros gives NaN.
Tensor RandomMask(DType dtype, const Ints& dims, std::mt19937& random) {
  Ints values(CheckedProduct(dims));
  const int64_t row = dims.size() >= 2 && dims.back() > 1 ? dims.back() : 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = row != 0 && i % row == 0 ? 1 : random() % 2;
  return Tensor::FromInts(dtype, dims, values);
}

// Up to here, a float of the type holds every integer.
int64_t LargestExactInteger(DType dtype) {
  if (dtype == DType::kBFloat16) return 1 << 8;
  if (dtype == DType::kFloat16) return 1 << 11;
  return dtype == DType::kFloat32 ? 1 << 24 : INT64_MAX;
}

}  // namespace

Tensor RandomIndices(DType dtype, const Ints& dims, const std::vector<Bounds>& ranges, std::mt19937& random) {
  if (ranges.size() == 1 && ranges[0].low == 0 && ranges[0].high == 1) return RandomMask(dtype, dims, random);
  Ints values(CheckedProduct(dims));
  for (size_t i = 0; i < values.size(); ++i) {
    const Bounds& range = ranges[i % ranges.size()];
    const auto low = static_cast<int64_t>(range.low);
    const int64_t high = std::clamp(LargestExactInteger(dtype), low, static_cast<int64_t>(range.high));
    values[i] = low + (static_cast<int64_t>(random()) % (high - low + 1));
    if (i + ranges.size() >= values.size()) values[i] = low;
    if (i < ranges.size()) values[i] = high;
  }
  return Tensor::FromInts(dtype, dims, values);
}

Tensor RandomData(DType dtype, const Ints& dims, double least_float, std::mt19937& random) {
  const auto count = static_cast<size_t>(CheckedProduct(dims));
  if (dtype == DType::kString) {
    std::vector<std::string> texts(count);
    for (std::string& text : texts) text = absl::StrCat(random() % 10);
    return Tensor::FromStrings(dims, std::move(texts));
  }
  if (IsFloat(dtype)) {
    std::vector<double> values(count);
    for (double& value : values) value = least_float + (static_cast<double>(random()) / 0x1p32);
    return Tensor::FromDoubles(dtype, dims, values);
  }
  // Bytes are pixels or quantized numbers. For wider integers only 0 and 1 are safe.
  if (!IsInteger(dtype) || WidthOf(dtype) > 1) return RandomMask(dtype, dims, random);
  Ints values(count);
  for (int64_t& value : values) value = static_cast<int64_t>(random() % 256);
  return Tensor::FromInts(dtype, dims, values);
}

}  // namespace tf2onnx::cli
