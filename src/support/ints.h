#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tf2onnx {

using Ints = std::vector<int64_t>;

// begin, begin + 1, ..., end - 1.
Ints Iota(int64_t begin, int64_t end);
Ints Concatenated(Ints front, const Ints& back);
bool Contains(const Ints& values, int64_t value);

// Refuses negative factors and overflow.
int64_t CheckedProduct(std::span<const int64_t> factors);
// Rounds toward negative infinity. The divisor is not zero.
int64_t FloorDivide(int64_t dividend, int64_t divisor);

// Maps an axis in [-rank, rank) to [0, rank), and refuses any other.
int64_t NormalizeAxis(int64_t axis, int64_t rank);
Ints NormalizeAxes(Ints axes, int64_t rank);

// A permutation lists, for each axis of the result, the axis of the source.
bool IsPermutation(const Ints& perm);
bool IsIdentityPermutation(const Ints& perm);
Ints InversePermutation(const Ints& perm);

// Transposing by `first` and then by `second` is transposing by Permuted(first, second).
template <typename T>
std::vector<T> Permuted(const std::vector<T>& values, const Ints& perm) {
  std::vector<T> result;
  result.reserve(perm.size());
  for (const int64_t axis : perm) result.push_back(values.at(axis));
  return result;
}

// "[1,2,3]"
std::string ToString(const Ints& values);

}  // namespace tf2onnx
