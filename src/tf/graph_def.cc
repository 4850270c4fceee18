#include "tf/graph_def.h"

#include <iterator>

namespace tf2onnx::tf {

DType DTypeFromEnum(int64_t value) {
  using enum DType;
  // Entries 11 to 13, 15 and 16 are the quantized types.
  static constexpr DType kTypes[] = {kInvalid,    kFloat32, kFloat64,   kInt32,   kUInt8,  kInt16,
                                     kInt8,       kString,  kComplex64, kInt64,   kBool,   kInt8,
                                     kUInt8,      kInt32,   kBFloat16,  kInt16,   kUInt16, kUInt16,
                                     kComplex128, kFloat16, kResource,  kVariant, kUInt32, kUInt64};
  constexpr int64_t kReferenceOffset = 100;
  if (value > kReferenceOffset) value -= kReferenceOffset;
  return value >= 0 && value < std::ssize(kTypes) ? kTypes[value] : kInvalid;
}

int64_t EnumOfDType(DType dtype) {
  if (dtype == DType::kUInt16) return 17;  // The only type that its quantized twin precedes.
  int64_t value = 0;
  while (DTypeFromEnum(value) != dtype) ++value;
  return value;
}

}  // namespace tf2onnx::tf
