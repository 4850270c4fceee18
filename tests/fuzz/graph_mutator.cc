#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "import/fields.h"
#include "import/wire.h"
#include "lower/registry.h"
#include "schema/onnx_wire.h"
#include "support/error.h"

// Changes a GraphDef as protobuf, where changing bytes would mostly break its lengths and names.

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tf2onnx::fuzz {
namespace {

constexpr std::array<int64_t, 24> kNumbers = {
    0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, -1, -1, -2, -5, 10, 19, 256, 65536, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};

// No value unless `bytes` parse as a message.
std::optional<std::vector<WireField>> FieldsOf(std::string_view bytes) {
  std::vector<WireField> fields;
  try {
    for (const WireField& field : WireFields(bytes)) fields.push_back(field);
  } catch (const Error&) {
    return std::nullopt;
  }
  return fields;
}

std::string Encode(const std::vector<WireField>& fields) {
  Message message;
  for (const WireField& field : fields) {
    const auto number = static_cast<int>(field.number);
    if (field.type == WireType::kDelimited) {
      message.String(number, field.payload);
    } else if (field.type == WireType::kFixed32) {
      message.Float(number, std::bit_cast<float>(static_cast<uint32_t>(field.bits)));
    } else {
      message.Int(number, static_cast<int64_t>(field.bits));
    }
  }
  return message.bytes();
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  // Changes one node of a graph or a function, whose nodes have the field number `node_field`.
  std::string Body(std::string_view bytes, uint32_t node_field) {
    std::vector<WireField> fields = FieldsOf(bytes).value_or(std::vector<WireField>());
    if (fields.empty()) return std::string(bytes);
    WireField& field = fields[Below(fields.size())];
    std::string changed;
    if (field.number == node_field) {
      changed = NodeDef(field.payload, DataField(fields[Below(fields.size())].payload, fields::node::kName));
    } else if (node_field == fields::graph::kNode && field.number == fields::graph::kLibrary) {
      changed = Library(field.payload);
    } else {
      changed = Any(field.payload);
    }
    field.payload = changed;
    return Encode(fields);
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  int64_t Number() { return kNumbers[Below(kNumbers.size())]; }

  std::string Library(std::string_view bytes) {
    std::vector<WireField> functions = FieldsOf(bytes).value_or(std::vector<WireField>());
    if (functions.empty()) return {};
    WireField& function = functions[Below(functions.size())];
    const std::string changed = Body(function.payload, fields::function::kNode);
    function.payload = changed;
    return Encode(functions);
  }

  std::string NodeDef(std::string_view bytes, std::string_view other_node) {
    static const std::vector<Registry::Listing> ops = Registry::Builtin().List();
    std::vector<WireField> fields = FieldsOf(bytes).value_or(std::vector<WireField>());
    std::vector<WireField*> choices;
    for (WireField& field : fields) {
      if (field.number != fields::node::kName) choices.insert(choices.end(), 1 + field.payload.size() / 12, &field);
    }
    if (choices.empty()) return {};
    WireField& field = *choices[Below(choices.size())];
    std::string changed(other_node);
    if (field.number == fields::node::kOp) {
      changed = ops[Below(ops.size())].op;
    } else if (field.number == fields::node::kAttr) {
      const MapEntry attr = ParseMapEntry(field.payload);
      changed = Message().String(1, attr.key).String(2, AttrValue(attr.value)).bytes();
    }
    field.payload = changed;
    return Encode(fields);
  }

  std::string AttrValue(std::string_view bytes) {
    if (DataField(bytes, fields::attr::kTensor).empty() || Below(4) == 0) return Any(bytes);
    // A small tensor of the same type, with another shape or other values.
    const std::string_view old = DataField(bytes, fields::attr::kTensor);
    Message shape;
    if (Below(2) == 0) {
      shape.Raw(Below(2) == 0 ? DataField(old, fields::tensor::kShape) : Any(DataField(old, fields::tensor::kShape)));
    } else {
      for (size_t rank = Below(4); rank > 0; --rank) {
        shape.Child(fields::shape::kDim, Message().Int(fields::dim::kSize, static_cast<int64_t>(Below(5))));
      }
    }
    Message tensor;
    tensor.Int(fields::tensor::kDType, IntField(old, fields::tensor::kDType)).Child(fields::tensor::kShape, shape);
    for (size_t count = 1 + Below(2) * Below(4); count > 0; --count) {
      const int64_t number = Number();
      tensor.Int(fields::tensor::kInts, number).Int(fields::tensor::kInt64s, number);
      tensor.Float(fields::tensor::kFloats, static_cast<float>(number));
    }
    return Message().Child(fields::attr::kTensor, tensor).bytes();
  }

  // Drops, repeats or changes one field, at any depth.
  std::string Any(std::string_view bytes) {
    std::optional<std::vector<WireField>> fields = FieldsOf(bytes);
    if (!fields || fields->empty()) return Scalars(std::string(bytes));
    const auto field = fields->begin() + static_cast<ptrdiff_t>(Below(fields->size()));
    std::string changed;
    if (const size_t action = Below(10); action == 0) {
      fields->erase(field);
    } else if (action == 1) {
      fields->push_back(WireField(*field));
    } else if (field->type == WireType::kDelimited) {
      field->payload = changed = Any(field->payload);
    } else {
      field->bits = static_cast<uint64_t>(Number());
    }
    return Encode(*fields);
  }

  // Text, packed varints, or the elements of a tensor.
  std::string Scalars(std::string bytes) {
    const std::string varint = Message().Int(1, Number()).bytes().substr(1);
    const size_t action = Below(4);
    if (bytes.empty() || action == 0) return bytes + varint;
    if (action == 1) return bytes.erase(Below(bytes.size()), 1);
    if (action == 2 || bytes.size() % sizeof(int32_t) != 0) return bytes.replace(Below(bytes.size()), 1, varint);
    const auto element = static_cast<int32_t>(Number());
    std::memcpy(&bytes[Below(bytes.size()) / sizeof element * sizeof element], &element, sizeof element);
    return bytes;
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace tf2onnx::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    const std::string changed = tf2onnx::fuzz::Mutator(seed).Body(input, tf2onnx::fields::graph::kNode);
    if (seed % 16 != 0 && changed != input && changed.size() <= max_size) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  } catch (const tf2onnx::Error&) {  // NOLINT(bugprone-empty-catch): what is not protobuf is changed as bytes.
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
