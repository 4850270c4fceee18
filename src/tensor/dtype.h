#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tf2onnx {

// TensorFlow's quantized types are read as the integers that hold them.
enum class DType : uint8_t {
  kInvalid,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kString,
  kResource,
  kVariant,
};

// NumPy's spelling, such as "float32".
std::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);
// Bytes per element; 0 for types without a fixed width.
int WidthOf(DType dtype);

inline bool IsSignedInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }
inline bool IsUnsignedInteger(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }
inline bool IsInteger(DType dtype) { return IsSignedInteger(dtype) || IsUnsignedInteger(dtype); }
inline bool IsFloat(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
inline bool IsComplex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

// Whether `wide` holds every value of `narrow` exactly.
bool Represents(DType wide, DType narrow);

// The finite range of a real type. Those of the 64-bit integers are rounded to double.
double LowestOf(DType dtype);
double HighestOf(DType dtype);

// Conversions to and from bit patterns, rounding to nearest even.
float Float16ToFloat(uint16_t bits);
uint16_t FloatToFloat16(float value);
float BFloat16ToFloat(uint16_t bits);
uint16_t FloatToBFloat16(float value);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(NameOf(dtype));
}

}  // namespace tf2onnx
