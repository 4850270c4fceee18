#include "support/ints.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "support/error.h"

namespace tf2onnx {

Ints Iota(int64_t begin, int64_t end) {
  Ints result;
  for (int64_t i = begin; i < end; ++i) result.push_back(i);
  return result;
}

Ints Concatenated(Ints front, const Ints& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

bool Contains(const Ints& values, int64_t value) { return std::ranges::find(values, value) != values.end(); }

int64_t CheckedProduct(std::span<const int64_t> factors) {
  int64_t product = 1;
  bool is_zero = false;
  for (const int64_t factor : factors) {
    is_zero |= factor == 0;
    // Zeros are skipped so that any subset of the factors, such as a stride, is known to fit too.
    if (factor < 0 || (factor > 0 && __builtin_mul_overflow(product, factor, &product))) {
      Refuse("shape [", absl::StrJoin(factors, ","), "] is negative or too large");
    }
  }
  return is_zero ? 0 : product;
}

int64_t FloorDivide(int64_t dividend, int64_t divisor) {
  if (divisor == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(dividend));
  const bool rounded_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return dividend / divisor - (rounded_up ? 1 : 0);
}

int64_t NormalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) Refuse("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints NormalizeAxes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = NormalizeAxis(axis, rank);
  return axes;
}

bool IsPermutation(const Ints& perm) {
  Ints sorted = perm;
  std::ranges::sort(sorted);
  return IsIdentityPermutation(sorted);
}

bool IsIdentityPermutation(const Ints& perm) { return perm == Iota(0, std::ssize(perm)); }

Ints InversePermutation(const Ints& perm) {
  Ints inverse(perm.size());
  for (int64_t i = 0; i < std::ssize(perm); ++i) inverse.at(perm[i]) = i;
  return inverse;
}

std::string ToString(const Ints& values) { return absl::StrCat("[", absl::StrJoin(values, ","), "]"); }

}  // namespace tf2onnx
