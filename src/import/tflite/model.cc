#include "import/tflite/model.h"

#include <flatbuffers/flexbuffers.h>
#include <flatbuffers/reflection.h>
#include <tflite_bfbs_generated.h>
#include <tflite_generated.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::tflite {
namespace {

const uint8_t* Unsigned(const Bytes& bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

template <typename T>
size_t SizeOf(const flatbuffers::Vector<T>* list) {
  return list ? list->size() : 0;
}

// An absent list is an empty one.
template <typename T>
std::vector<const T*> Tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* list) {
  return list ? std::vector<const T*>(list->begin(), list->end()) : std::vector<const T*>();
}

DType DTypeOf(int64_t type) {
  using enum DType;
  constexpr std::array kTypes = {kFloat32, kFloat16,   kInt32,  kUInt8,   kInt64,      kString, kBool,
                                 kInt16,   kComplex64, kInt8,   kFloat64, kComplex128, kUInt64, kResource,
                                 kVariant, kUInt32,    kUInt16, kInt8,    kBFloat16};
  return type >= 0 && type < std::ssize(kTypes) ? kTypes[type] : kInvalid;
}

int64_t InRange(int64_t index, size_t count, std::string_view what) {
  if (index < 0 || index >= static_cast<int64_t>(count)) {
    Unreadable("it is corrupt: it refers to ", what, " ", index, ", but has only ", count);
  }
  return index;
}

class Reader {
 public:
  explicit Reader(const Bytes& file)
      : file_(file),
        root_(*schema::GetModel(file.data())),
        buffers_(Tables(root_.buffers())),
        codes_(Tables(root_.operator_codes())),
        budget_(4 * file.size() + (size_t{1} << 20U)) {}

  Model Read() {
    Model model;
    for (const schema::Subgraph* subgraph : Tables(root_.subgraphs())) {
      model.subgraphs.push_back(ReadSubgraph(*subgraph));
    }
    if (model.subgraphs.empty()) Unreadable("it holds no graph");
    for (const schema::Signature* stored : Tables(root_.signatures())) {
      Signature signature = {Text(stored->key()), stored->subgraph_index()};
      InRange(stored->subgraph_index(), model.subgraphs.size(), "subgraph");
      const size_t count = model.subgraphs[signature.subgraph].tensors.size();
      for (const schema::TensorMap* input : Tables(stored->inputs())) {
        signature.inputs.emplace_back(Text(input->name()), InRange(input->tensor_index(), count, "tensor"));
      }
      for (const schema::TensorMap* output : Tables(stored->outputs())) {
        signature.outputs.emplace_back(Text(output->name()), InRange(output->tensor_index(), count, "tensor"));
      }
      model.signatures.push_back(std::move(signature));
    }
    return model;
  }

 private:
  // Tables may share their lists, so a small file could otherwise unfold into any amount of memory.
  void Spend(size_t elements) {
    if (elements > budget_) Unreadable("it is corrupt: its lists hold far more elements than the file has bytes");
    budget_ -= elements;
  }

  std::string Text(const flatbuffers::String* text) {
    Spend(text ? text->size() : 0);
    return text ? text->str() : "";
  }

  // The verifier does not check that 64-bit elements are aligned.
  template <typename Wide = int64_t, typename T>
  std::vector<Wide> Numbers(const flatbuffers::Vector<T>* list) {
    Spend(SizeOf(list));
    std::vector<T> stored(SizeOf(list));
    if (!stored.empty()) std::memcpy(stored.data(), list->Data(), stored.size() * sizeof(T));
    return {stored.begin(), stored.end()};
  }

  // Models past 2 GB keep their data after the flatbuffer.
  Bytes Payload(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset, uint64_t size) const {
    if (offset > 1) {
      if (offset > file_.size() || size > file_.size() - offset) {
        Unreadable("it is truncated: ", size, " bytes at offset ", offset, " lie past the end of the file");
      }
      return file_.Slice(offset, size);
    }
    return inside ? file_.Slice({reinterpret_cast<const char*>(inside->data()), inside->size()}) : Bytes();
  }

  Ints Indices(schema::IndexVector type, const void* table) {
    if (table == nullptr) return {};
    switch (type) {
      case schema::IndexVector::Int32Vector:
        return Numbers(static_cast<const schema::Int32Vector*>(table)->values());
      case schema::IndexVector::Uint16Vector:
        return Numbers(static_cast<const schema::Uint16Vector*>(table)->values());
      case schema::IndexVector::Uint8Vector:
        return Numbers(static_cast<const schema::Uint8Vector*>(table)->values());
      default:
        return {};
    }
  }

  Sparsity ReadSparsity(const schema::Sparsity& stored) {
    Sparsity sparsity = {Numbers(stored.traversal_order()), Numbers(stored.block_map())};
    for (const schema::SparseLevel* level : Tables(stored.levels())) {
      sparsity.levels.push_back({level->is_compressed() != 0, level->dense_size(),
                                 Indices(level->segments_type(), level->segments()),
                                 Indices(level->indices_type(), level->indices())});
    }
    return sparsity;
  }

  void ReadQuantization(const schema::Quantization& stored, TensorInfo& tensor) {
    if (stored.details_type() != schema::QuantizationDetails::NONE) {
      tensor.limitation = "has blockwise or custom quantization, which is not supported";
    }
    Quantization grid = {Numbers<double>(stored.scale()), Numbers(stored.zero_point())};
    // Converters leave parameters on tensors that they did not quantize.
    if (!IsInteger(tensor.dtype) || std::ranges::all_of(grid.scales, [](double scale) { return scale == 0; })) return;
    if (grid.zero_points.size() <= 1) {
      grid.zero_points.resize(grid.scales.size(), grid.zero_points.empty() ? 0 : int64_t{grid.zero_points[0]});
    }
    // Old files give a bias the axis of its filter.
    if (grid.scales.size() > 1 && tensor.dims.size() > 1) grid.axis = stored.axis();
    const bool fits_axis =
        grid.axis >= 0 && grid.axis < std::ssize(tensor.dims) && tensor.dims[grid.axis] == std::ssize(grid.scales);
    const auto is_absurd = [](int64_t zero) { return zero < INT32_MIN || zero > INT32_MAX; };
    if (grid.zero_points.size() != grid.scales.size() || std::ranges::any_of(grid.zero_points, is_absurd) ||
        (grid.scales.size() > 1 && !fits_axis)) {
      Unreadable("it is corrupt: the quantization of tensor ", Quoted(tensor.name), " does not fit its shape");
    }
    tensor.quantization = std::move(grid);
  }

  TensorInfo ReadTensor(const schema::Tensor& stored, bool marks_ranks) {
    TensorInfo tensor;
    tensor.name = Text(stored.name());
    tensor.dtype = DTypeOf(static_cast<int64_t>(stored.type()));
    if (tensor.dtype == DType::kInvalid) {
      tensor.limitation = absl::StrCat("has the unknown element type ", static_cast<int>(stored.type()));
    }
    tensor.is_int4 = stored.type() == schema::TensorType::INT4;
    tensor.dims = Numbers(stored.shape());
    tensor.shape = SizeOf(stored.shape_signature()) > 0 ? Numbers(stored.shape_signature()) : tensor.dims;
    for (int64_t& dim : *tensor.shape) dim = std::max<int64_t>(dim, -1);
    if (tensor.shape->empty() && marks_ranks && !stored.has_rank()) tensor.shape.reset();
    tensor.is_variable = stored.is_variable();
    if (stored.buffer() != 0) {
      const schema::Buffer& buffer = *buffers_[InRange(stored.buffer(), buffers_.size(), "buffer")];
      tensor.data = Payload(buffer.data(), buffer.offset(), buffer.size());
    }
    if (stored.quantization() != nullptr) ReadQuantization(*stored.quantization(), tensor);
    if (stored.sparsity() != nullptr) tensor.sparsity = ReadSparsity(*stored.sparsity());
    return tensor;
  }

  Attr ReadField(const flatbuffers::Table& table, const reflection::Field& field) {
    const reflection::Type& type = *field.type();
    if (type.base_type() == reflection::Float) return double{flatbuffers::GetFieldF<float>(table, field)};
    if (type.base_type() == reflection::String) return Text(flatbuffers::GetFieldS(table, field));
    if (type.base_type() == reflection::Vector) {
      if (type.element() == reflection::Float) return Numbers<double>(flatbuffers::GetFieldV<float>(table, field));
      return Numbers(flatbuffers::GetFieldV<int32_t>(table, field));
    }
    const int64_t number = flatbuffers::GetAnyFieldI(table, field);
    if (type.index() < 0) return number;
    const reflection::Enum& names = *layout_.enums()->Get(type.index());
    if (names.name()->string_view().ends_with("TensorType")) return DTypeOf(number);
    const reflection::EnumVal* name = names.values()->LookupByKey(number);
    return name ? name->name()->str() : absl::StrCat(number);
  }

  void ReadOptions(const char* union_name, int64_t member, const void* table, Attrs& options) {
    const reflection::EnumVal* known = layout_.enums()->LookupByKey(union_name)->values()->LookupByKey(member);
    if (member == 0 || known == nullptr || table == nullptr) return;
    for (const reflection::Field* field : *layout_.objects()->Get(known->union_type()->index())->fields()) {
      if (field->deprecated()) continue;
      options.Set(field->name()->string_view(), ReadField(*static_cast<const flatbuffers::Table*>(table), *field));
    }
  }

  Ints TensorIndices(const flatbuffers::Vector<int32_t>* list, size_t count, bool may_omit = false) {
    Ints indices = Numbers(list);
    for (const int64_t index : indices) {
      if (index != kOmitted || !may_omit) InRange(index, count, "tensor");
    }
    return indices;
  }

  Operator ReadOperator(const schema::Operator& stored, size_t tensor_count) {
    const schema::OperatorCode& code = *codes_[InRange(stored.opcode_index(), codes_.size(), "operator code")];
    // Old files have only the one-byte field, and new ones cap it at 127.
    const auto builtin = std::max(code.builtin_code(), static_cast<schema::BuiltinOperator>(code.old_builtin_code()));
    Operator op;
    op.is_custom = builtin == schema::BuiltinOperator::CUSTOM;
    op.name = op.is_custom ? Text(code.custom_code()) : schema::EnumNameBuiltinOperator(builtin);
    if (op.name.empty()) op.name = absl::StrCat("BUILTIN_", static_cast<int>(builtin));
    op.inputs = TensorIndices(stored.inputs(), tensor_count, /*may_omit=*/true);
    op.outputs = TensorIndices(stored.outputs(), tensor_count);
    ReadOptions("tf2onnx.tflite.schema.Options", static_cast<int64_t>(stored.options_type()), stored.options(),
                op.options);
    ReadOptions("tf2onnx.tflite.schema.MoreOptions", static_cast<int64_t>(stored.more_options_type()),
                stored.more_options(), op.options);
    op.custom_options =
        Payload(stored.custom_options(), stored.large_custom_options_offset(), stored.large_custom_options_size());
    return op;
  }

  Subgraph ReadSubgraph(const schema::Subgraph& stored) {
    const std::vector<const schema::Tensor*> tensors = Tables(stored.tensors());
    // In files from before has_rank, an empty shape is a scalar's.
    const bool marks_ranks = std::ranges::any_of(tensors, &schema::Tensor::has_rank);
    Subgraph subgraph;
    for (const schema::Tensor* tensor : tensors) subgraph.tensors.push_back(ReadTensor(*tensor, marks_ranks));
    subgraph.inputs = TensorIndices(stored.inputs(), tensors.size());
    subgraph.outputs = TensorIndices(stored.outputs(), tensors.size());
    for (const schema::Operator* op : Tables(stored.operators())) {
      subgraph.operators.push_back(ReadOperator(*op, tensors.size()));
    }
    return subgraph;
  }

  const Bytes& file_;
  const reflection::Schema& layout_ = *reflection::GetSchema(schema::ModelBinarySchema::data());
  const schema::Model& root_;
  std::vector<const schema::Buffer*> buffers_;
  std::vector<const schema::OperatorCode*> codes_;
  size_t budget_;
};

// A copy, because a FlexBuffer needs more alignment than a list of bytes has. Empty if it is not valid.
std::vector<uint8_t> VerifiedFlexBuffer(const Bytes& options) {
  std::vector<uint8_t> buffer(Unsigned(options), Unsigned(options) + options.size());
  std::vector<uint8_t> visited;
  const bool is_valid = buffer.size() >= 3 && buffer.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
                        flexbuffers::VerifyBuffer(buffer.data(), buffer.size(), &visited);
  if (!is_valid) return {};
  buffer.push_back(0);  // The verifier accepts a key that runs to the end without a terminator.
  return buffer;
}

flexbuffers::Reference RootOf(const std::vector<uint8_t>& verified) {
  return flexbuffers::GetRoot(verified.data(), verified.size() - 1);
}

}  // namespace

Model ReadModel(const Bytes& file) {
  flatbuffers::Verifier verifier(Unsigned(file), std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!schema::VerifyModelBuffer(verifier)) {
    Unreadable("it is truncated or corrupt: its TFLite tables are malformed or point past the end of the file");
  }
  return Reader(file).Read();
}

Attrs ReadFlexMap(const Bytes& options) {
  const std::vector<uint8_t> buffer = VerifiedFlexBuffer(options);
  if (buffer.empty() || !RootOf(buffer).IsMap()) return {};
  const flexbuffers::Map map = RootOf(buffer).AsMap();
  constexpr size_t kMostOptions = 256;
  Attrs attrs;
  for (size_t i = 0; i < std::min({map.size(), map.Keys().size(), kMostOptions}); ++i) {
    const std::string_view name = map.Keys()[i].AsKey();
    const flexbuffers::Reference value = map.Values()[i];
    if (value.IsFloat()) attrs.Set(name, value.AsDouble());
    if (value.IsIntOrUint() || value.IsBool()) attrs.Set(name, value.AsInt64());
    if (value.IsString()) attrs.Set(name, value.AsString().str());
  }
  return attrs;
}

Bytes ReadFlexNode(const Bytes& options) {
  const std::vector<uint8_t> buffer = VerifiedFlexBuffer(options);
  if (buffer.empty() || !RootOf(buffer).AsVector()[1].IsString()) {
    Unreadable("it is corrupt: a Flex op does not hold its TensorFlow node");
  }
  return Bytes::Own(RootOf(buffer).AsVector()[1].AsString().str());
}

}  // namespace tf2onnx::tflite
