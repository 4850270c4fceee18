#include "tensor/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tf2onnx {
namespace {

struct Traits {
  std::string_view name;
  int width = 0;
  int precision = 0;  // Binary digits that are exact.
  double lowest = 0;
  double highest = 0;
};

template <typename T>
constexpr Traits TraitsOf(std::string_view name) {
  using Limits = std::numeric_limits<T>;
  return {name, sizeof(T), Limits::digits, static_cast<double>(Limits::lowest()), static_cast<double>(Limits::max())};
}

constexpr std::array kTraits = {
    Traits{"invalid"},
    TraitsOf<bool>("bool"),
    TraitsOf<int8_t>("int8"),
    TraitsOf<int16_t>("int16"),
    TraitsOf<int32_t>("int32"),
    TraitsOf<int64_t>("int64"),
    TraitsOf<uint8_t>("uint8"),
    TraitsOf<uint16_t>("uint16"),
    TraitsOf<uint32_t>("uint32"),
    TraitsOf<uint64_t>("uint64"),
    Traits{"float16", 2, 11, -65504, 65504},
    Traits{"bfloat16", 2, 8, -0x1.FEp127, 0x1.FEp127},
    TraitsOf<float>("float32"),
    TraitsOf<double>("float64"),
    Traits{"complex64", 8},
    Traits{"complex128", 16},
    Traits{"string"},
    Traits{"resource"},
    Traits{"variant"},
};

const Traits& Lookup(DType dtype) { return kTraits.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string_view NameOf(DType dtype) { return Lookup(dtype).name; }
int WidthOf(DType dtype) { return Lookup(dtype).width; }
double LowestOf(DType dtype) { return Lookup(dtype).lowest; }
double HighestOf(DType dtype) { return Lookup(dtype).highest; }

std::optional<DType> DTypeNamed(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits.at(i).name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

bool Represents(DType wide, DType narrow) {
  if (wide == narrow) return true;
  const Traits& to = Lookup(wide);
  const Traits& from = Lookup(narrow);
  if (from.precision == 0 || (IsFloat(narrow) && !IsFloat(wide))) return false;
  return to.precision >= from.precision && to.lowest <= from.lowest && to.highest >= from.highest;
}

float Float16ToFloat(uint16_t bits) { return static_cast<float>(std::bit_cast<_Float16>(bits)); }
uint16_t FloatToFloat16(float value) { return std::bit_cast<uint16_t>(static_cast<_Float16>(value)); }
float BFloat16ToFloat(uint16_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }

uint16_t FloatToBFloat16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

}  // namespace tf2onnx
