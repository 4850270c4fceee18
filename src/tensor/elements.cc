// Conversions between a tensor's elements and plain numbers.

#include <cmath>
#include <limits>

#include "support/error.h"
#include "tensor/tensor.h"

namespace tf2onnx {
namespace {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
// Untrusted bytes may hold any pattern, which `bool` may not.
struct Boolean {
  uint8_t bits;
};

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return Convert<To>(Float16ToFloat(value.bits));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return Convert<To>(BFloat16ToFloat(value.bits));
  } else if constexpr (std::is_same_v<From, Boolean>) {
    return value.bits != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {FloatToFloat16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {FloatToBFloat16(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Visitor>
auto VisitRealType(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(Boolean{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kUInt64:
      return visit(uint64_t{});
    case DType::kFloat16:
      return visit(Float16{});
    case DType::kBFloat16:
      return visit(BFloat16{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    default:
      Refuse("expected real numbers, not ", dtype);
  }
}

template <typename Number>
Bytes Encode(DType dtype, const std::vector<Number>& values) {
  return VisitRealType(dtype, [&]<typename Element>(Element) {
    Buffer buffer(values.size() * sizeof(Element));
    Element* next = buffer.As<Element>().data();
    for (const Number value : values) *next++ = Convert<Element>(value);
    return std::move(buffer).Share();
  });
}

template <typename Number>
std::vector<Number> Decode(const Tensor& tensor) {
  return VisitRealType(tensor.dtype(), [&]<typename Element>(Element) {
    const Bytes bytes = tensor.ReadBytes();
    std::vector<Number> values(tensor.size());
    const Element* next = bytes.As<Element>().data();
    for (Number& value : values) value = Convert<Number>(*next++);
    return values;
  });
}

}  // namespace

Tensor Tensor::FromInts(DType dtype, Ints dims, const Ints& values) {
  return FromBytes(dtype, std::move(dims), Encode(dtype, values));
}

Tensor Tensor::FromDoubles(DType dtype, Ints dims, const std::vector<double>& values) {
  return FromBytes(dtype, std::move(dims), Encode(dtype, values));
}

Ints Tensor::ToInts() const { return Decode<int64_t>(*this); }
std::vector<double> Tensor::ToDoubles() const { return Decode<double>(*this); }

}  // namespace tf2onnx
