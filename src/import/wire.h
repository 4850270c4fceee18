#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

// A reader of protobuf's wire format that copies nothing, unlike generated code, so weights stay in the mapped file.
// Malformed input throws an unreadable-model error.

namespace tf2onnx {

// Each removes what it reads from the front of `input`.
uint64_t TakeVarint(std::string_view& input);
std::string_view TakeBytes(std::string_view& input, uint64_t size);
// A little-endian integer of up to 8 bytes.
uint64_t TakeFixed(std::string_view& input, int width);

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct WireField {
  uint32_t number = 0;
  WireType type = WireType::kVarint;
  uint64_t bits = 0;           // The value of a scalar.
  std::string_view payload{};  // The contents of a delimited field.

  // These reject a field of another wire type.
  int64_t Int() const;
  std::string_view Data() const;
  // Visits the elements that this field adds to a repeated scalar, whether packed or not.
  void ForEachScalar(WireType element_type, const std::function<void(uint64_t bits)>& visit) const;
};

// The fields of a message, in file order: `for (const WireField& field : WireFields(message))`.
class WireFields {
 public:
  explicit WireFields(std::string_view message) : rest_(message) { ++*this; }

  struct End {};
  WireFields begin() const { return *this; }
  static End end() { return {}; }
  bool operator==(End /*end*/) const { return field_.number == 0; }
  const WireField& operator*() const { return field_; }
  WireFields& operator++();

 private:
  std::string_view rest_;
  WireField field_;
};

// The last field with this number, or protobuf's default: empty, or zero.
std::string_view DataField(std::string_view message, uint32_t number);
int64_t IntField(std::string_view message, uint32_t number);

// One entry of a map from strings to strings or messages.
struct MapEntry {
  std::string_view key;
  std::string_view value;
};
MapEntry ParseMapEntry(std::string_view entry);

}  // namespace tf2onnx
