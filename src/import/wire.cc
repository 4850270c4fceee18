#include "import/wire.h"

#include <bit>
#include <cstring>

#include "support/error.h"

namespace tf2onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read in place");

constexpr uint64_t kHighestFieldNumber = (1U << 29U) - 1;

[[noreturn]] void Truncated() {
  Unreadable("it is truncated or corrupt: the data ends inside a field. Was its download or copy interrupted?");
}

[[noreturn]] void WrongType(uint32_t number) {
  Unreadable("it is corrupt, or of another format: field ", number, " has an unexpected encoding");
}

uint64_t TakeScalar(std::string_view& input, WireType type) {
  if (type == WireType::kVarint) return TakeVarint(input);
  return TakeFixed(input, type == WireType::kFixed32 ? 4 : 8);
}

}  // namespace

uint64_t TakeVarint(std::string_view& input) {
  uint64_t value = 0;
  const size_t available = input.size();
  const char* bytes = input.data();
  for (size_t i = 0; i < 10; ++i) {
    if (i == available) Truncated();
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) {
      input.remove_prefix(i + 1);
      return value;
    }
  }
  Unreadable("it is corrupt, or of another format: a number is longer than 10 bytes");
}

std::string_view TakeBytes(std::string_view& input, uint64_t size) {
  if (size > input.size()) Truncated();
  const std::string_view taken = input.substr(0, size);
  input.remove_prefix(size);
  return taken;
}

uint64_t TakeFixed(std::string_view& input, int width) {
  const std::string_view bytes = TakeBytes(input, width);
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

int64_t WireField::Int() const {
  if (type == WireType::kDelimited) WrongType(number);
  return static_cast<int64_t>(bits);
}

std::string_view WireField::Data() const {
  if (type != WireType::kDelimited) WrongType(number);
  return payload;
}

void WireField::ForEachScalar(WireType element_type, const std::function<void(uint64_t)>& visit) const {
  if (type == element_type) {
    visit(bits);
    return;
  }
  for (std::string_view packed = Data(); !packed.empty();) visit(TakeScalar(packed, element_type));
}

WireFields& WireFields::operator++() {
  if (rest_.empty()) {
    field_.number = 0;
    return *this;
  }
  const uint64_t tag = TakeVarint(rest_);
  const uint64_t number = tag >> 3U;
  if (number == 0 || number > kHighestFieldNumber) {
    Unreadable("it is corrupt, or of another format: a field has the invalid number ", number);
  }
  field_.number = static_cast<uint32_t>(number);
  field_.type = static_cast<WireType>(tag & 7U);
  switch (field_.type) {
    case WireType::kDelimited:
      field_.payload = TakeBytes(rest_, TakeVarint(rest_));
      return *this;
    case WireType::kVarint:
    case WireType::kFixed32:
    case WireType::kFixed64:
      field_.bits = TakeScalar(rest_, field_.type);
      return *this;
  }
  WrongType(field_.number);
}

std::string_view DataField(std::string_view message, uint32_t number) {
  std::string_view found;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) found = field.Data();
  }
  return found;
}

int64_t IntField(std::string_view message, uint32_t number) {
  int64_t found = 0;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) found = field.Int();
  }
  return found;
}

MapEntry ParseMapEntry(std::string_view entry) {
  MapEntry result;
  for (const WireField& field : WireFields(entry)) {
    if (field.number == 1) result.key = field.Data();
    if (field.number == 2) result.value = field.Data();
  }
  return result;
}

}  // namespace tf2onnx
