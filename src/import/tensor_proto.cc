#include "import/tensor_proto.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "import/fields.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"
#include "tf/graph_def.h"

namespace tf2onnx {
namespace {

// A short list repeats its last value to fill the shape, so a few bytes can ask for any amount of memory.
constexpr int64_t kMostExpandedBytes = int64_t{1} << 30U;
constexpr int64_t kMostExpandedStringBytes = int64_t{16} << 20U;
constexpr int64_t kMostElements = int64_t{1} << 56U;
constexpr size_t kHighestRank = 254;  // TensorFlow's own limit.

// Where a TensorProto lists the values of a type.
struct ListEncoding {
  uint32_t field;
  WireType wire_type;
};

ListEncoding ListEncodingOf(DType dtype) {
  using namespace fields::tensor;  // NOLINT(google-build-using-namespace)
  switch (dtype) {
    case DType::kFloat32:
      return {kFloats, WireType::kFixed32};
    case DType::kComplex64:
      return {kComplex64s, WireType::kFixed32};
    case DType::kFloat64:
      return {kDoubles, WireType::kFixed64};
    case DType::kComplex128:
      return {kComplex128s, WireType::kFixed64};
    case DType::kFloat16:
    case DType::kBFloat16:
      return {kHalves, WireType::kVarint};
    case DType::kBool:
      return {kBools, WireType::kVarint};
    case DType::kInt64:
      return {kInt64s, WireType::kVarint};
    case DType::kUInt32:
      return {kUInt32s, WireType::kVarint};
    case DType::kUInt64:
      return {kUInt64s, WireType::kVarint};
    default:
      return {kInts, WireType::kVarint};
  }
}

// The listed values, in their in-memory form.
Bytes ReadList(const Bytes& message, DType dtype) {
  const auto [number, wire_type] = ListEncodingOf(dtype);
  const size_t scalar_width = WidthOf(dtype) / (IsComplex(dtype) ? 2 : 1);
  std::vector<WireField> parts;
  for (const WireField& field : WireFields(message.view())) {
    if (field.number == number) parts.push_back(field);
  }
  if (parts.size() == 1 && parts[0].type == WireType::kDelimited && wire_type != WireType::kVarint) {
    return message.Slice(parts[0].payload);
  }
  std::string values;
  for (const WireField& part : parts) {
    part.ForEachScalar(wire_type, [&](uint64_t bits) {
      if (dtype == DType::kBool) bits = bits != 0 ? 1 : 0;
      values.append(reinterpret_cast<const char*>(&bits), scalar_width);
    });
  }
  return Bytes::Own(std::move(values));
}

void CheckExpansion(const Ints& dims, int64_t element_bytes, int64_t limit) {
  if (StoredElementCount(dims) > limit / element_bytes) {
    Unreadable("shape ", ToString(dims), " is too large to fill by repeating a value: the limit is ",
               HumanBytes(limit));
  }
}

Tensor NumbersFromList(DType dtype, const Ints& dims, const Bytes& list) {
  const int64_t count = StoredElementCount(dims);
  const size_t width = WidthOf(dtype);
  const auto listed = static_cast<int64_t>(list.size() / width);
  if (list.size() % width != 0) Unreadable("its list of values ends inside an element");
  if (listed > count) Unreadable("it lists ", listed, " elements, but shape ", ToString(dims), " holds ", count);
  if (listed == count) return Tensor::FromBytes(dtype, dims, list);

  CheckExpansion(dims, WidthOf(dtype), kMostExpandedBytes);
  if (listed == 0) return Tensor::Splat(Tensor::FromBytes(dtype, {}, Bytes::Own(std::string(width, '\0'))), dims);
  if (listed == 1) return Tensor::Splat(Tensor::FromBytes(dtype, {}, list), dims);
  return Tensor::Deferred(dtype, dims, {}, [=](const std::vector<Tensor>& /*sources*/) {
    Buffer filled(count * width);
    std::memcpy(filled.data(), list.data(), list.size());
    for (size_t at = list.size(); at < filled.size(); at += width) {
      std::memcpy(filled.data() + at, list.data() + list.size() - width, width);
    }
    return Tensor::FromBytes(dtype, dims, std::move(filled).Share());
  });
}

Tensor StringsFromList(const Ints& dims, std::string_view message) {
  const int64_t count = StoredElementCount(dims);
  std::vector<std::string> values;
  for (const WireField& field : WireFields(message)) {
    if (field.number == fields::tensor::kStrings) values.emplace_back(field.Data());
  }
  if (std::ssize(values) > count) {
    Unreadable("it lists ", values.size(), " elements, but shape ", ToString(dims), " holds ", count);
  }
  if (std::ssize(values) < count) {
    const std::string last = values.empty() ? "" : values.back();
    CheckExpansion(dims, static_cast<int64_t>(sizeof(std::string) + last.size()), kMostExpandedStringBytes);
    if (values.size() <= 1) return Tensor::Splat(Tensor::FromStrings({}, {last}), dims);
    values.resize(count, last);
  }
  return Tensor::FromStrings(dims, std::move(values));
}

// Every length, and then every string.
Tensor StringsFromContent(const Ints& dims, std::string_view content) {
  std::vector<uint64_t> lengths;
  for (int64_t left = StoredElementCount(dims); left > 0; --left) lengths.push_back(TakeVarint(content));
  std::vector<std::string> values;
  values.reserve(lengths.size());
  for (const uint64_t length : lengths) values.emplace_back(TakeBytes(content, length));
  return Tensor::FromStrings(dims, std::move(values));
}

}  // namespace

int64_t StoredElementCount(const Ints& dims) {
  int64_t nonzero_count = 1;
  for (const int64_t dim : dims) {
    if (dim < 0) Unreadable("shape ", ToString(dims), " of a stored tensor has an unknown dimension");
    if (dim > kMostElements / nonzero_count) Unreadable("shape ", ToString(dims), " is too large for any tensor");
    nonzero_count *= std::max<int64_t>(dim, 1);
  }
  return Contains(dims, 0) ? 0 : nonzero_count;
}

PartialShape ParseShapeProto(std::string_view message) {
  Ints dims;
  for (const WireField& field : WireFields(message)) {
    if (field.number == fields::shape::kUnknownRank && field.Int() != 0) return std::nullopt;
    if (field.number != fields::shape::kDim) continue;
    if (dims.size() == kHighestRank) Unreadable("a shape has more than ", kHighestRank, " dimensions");
    dims.push_back(std::max<int64_t>(IntField(field.Data(), fields::dim::kSize), -1));
  }
  return dims;
}

Tensor ParseTensorProto(const Bytes& message) {
  int64_t type_number = 0;
  PartialShape shape = Ints{};
  std::string_view content;
  for (const WireField& field : WireFields(message.view())) {
    if (field.number == fields::tensor::kDType) type_number = field.Int();
    if (field.number == fields::tensor::kShape) shape = ParseShapeProto(field.Data());
    if (field.number == fields::tensor::kContent) content = field.Data();
  }
  if (!shape) Unreadable("a stored tensor has a shape of unknown rank");
  const DType dtype = tf::DTypeFromEnum(type_number);
  if (dtype == DType::kString) {
    return content.empty() ? StringsFromList(*shape, message.view()) : StringsFromContent(*shape, content);
  }
  if (dtype == DType::kInvalid) Refuse("tensors of TensorFlow's type number ", type_number, " are not supported");
  if (WidthOf(dtype) == 0) Refuse("constants of type ", dtype, " are not supported");
  if (content.empty()) return NumbersFromList(dtype, *shape, ReadList(message, dtype));

  const int64_t needed = StoredElementCount(*shape) * WidthOf(dtype);
  if (std::ssize(content) != needed) {
    Unreadable(dtype, ToString(*shape), " needs ", needed, " bytes, but ", content.size(), " are stored");
  }
  return Tensor::FromBytes(dtype, *std::move(shape), message.Slice(content));
}

}  // namespace tf2onnx
