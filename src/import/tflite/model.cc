#include "import/tflite/model.h"

#include <absl/strings/str_split.h>
#include <flatbuffers/reflection.h>
#include <tflite_bfbs_generated.h>
#include <tflite_generated.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::tflite {
namespace {

constexpr uint32_t kSchemaVersion = 3;
constexpr const char* kOptions = "tf2onnx.tflite.schema.Options";
constexpr const char* kMoreOptions = "tf2onnx.tflite.schema.MoreOptions";

const reflection::Schema& Layout() { return *reflection::GetSchema(schema::ModelBinarySchema::data()); }

// GetAnyFieldI does this too, but is not in FlatBuffers' headers, and we link none of its library.
int64_t IntegerField(const flatbuffers::Table& table, const reflection::Field& field) {
  switch (field.type()->base_type()) {
    case reflection::Bool:
    case reflection::UByte:
      return flatbuffers::GetFieldI<uint8_t>(table, field);
    case reflection::Byte:
      return flatbuffers::GetFieldI<int8_t>(table, field);
    case reflection::Short:
      return flatbuffers::GetFieldI<int16_t>(table, field);
    case reflection::UShort:
      return flatbuffers::GetFieldI<uint16_t>(table, field);
    case reflection::Int:
      return flatbuffers::GetFieldI<int32_t>(table, field);
    case reflection::UInt:
      return flatbuffers::GetFieldI<uint32_t>(table, field);
    case reflection::Long:
    case reflection::ULong:
      return flatbuffers::GetFieldI<int64_t>(table, field);
    default:
      Bug("the TFLite option ", field.name()->str(), " is no integer");
  }
}

flatbuffers::Verifier VerifierOf(const Bytes& file) {
  return {reinterpret_cast<const uint8_t*>(file.data()),
          std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)};
}

[[noreturn]] void Malformed() {
  Unreadable("it is truncated or corrupt: its TFLite tables are malformed or point past the end of the file");
}

// An operator has two unions of options, because one holds at most 128 types.
struct StoredOptions {
  const char* union_name;
  int64_t type;
  const void* table;
};

struct OptionTable {
  std::string_view union_name;
  int64_t type;
  const reflection::Object* layout;
};

// By operator, as the schema's attribute "of" assigns them.
const std::map<std::string, OptionTable>& OptionTables() {
  static const auto kTables = [] {
    std::map<std::string, OptionTable> tables;
    for (const char* union_name : {kOptions, kMoreOptions}) {
      for (const reflection::EnumVal* member : *Layout().enums()->LookupByKey(union_name)->values()) {
        if (member->value() == 0) continue;
        const reflection::Object* layout = Layout().objects()->Get(member->union_type()->index());
        for (const std::string_view op :
             absl::StrSplit(layout->attributes()->LookupByKey("of")->value()->string_view(), ' ')) {
          tables.emplace(op, OptionTable{union_name, member->value(), layout});
        }
      }
    }
    return tables;
  }();
  return kTables;
}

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
    if (root_.version() != kSchemaVersion) Refuse("its schema has version ", root_.version(), ", not ", kSchemaVersion);
    RefuseUnknownField(root_);
    Model model;
    for (const schema::Subgraph* subgraph : Tables(root_.subgraphs())) {
      model.subgraphs.push_back(ReadSubgraph(*subgraph));
    }
    if (model.subgraphs.empty()) Unreadable("it holds no graph");
    for (const schema::Signature* stored : Tables(root_.signatures())) {
      RefuseUnknownField(*stored);
      Signature signature = {Text(stored->key()), stored->subgraph_index()};
      InRange(stored->subgraph_index(), model.subgraphs.size(), "subgraph");
      const size_t count = model.subgraphs[signature.subgraph].tensors.size();
      const auto entry = [&](const schema::TensorMap* map) {
        RefuseUnknownField(*map);
        return std::pair(Text(map->name()), InRange(map->tensor_index(), count, "tensor"));
      };
      for (const schema::TensorMap* input : Tables(stored->inputs())) signature.inputs.push_back(entry(input));
      for (const schema::TensorMap* output : Tables(stored->outputs())) signature.outputs.push_back(entry(output));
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

  // A table's vtable has two sizes, and then a slot for each field that its writer knew, which is 0 if it is absent.
  std::optional<size_t> FirstFieldFrom(const void* table, size_t first) {
    const uint8_t* vtable = static_cast<const flatbuffers::Table*>(table)->GetVTable();
    const auto slot = [&](size_t index) {
      return flatbuffers::ReadScalar<flatbuffers::voffset_t>(vtable + index * sizeof(flatbuffers::voffset_t));
    };
    for (size_t field = first; field + 2 < slot(0) / sizeof(flatbuffers::voffset_t); ++field) {
      Spend(1);
      if (slot(field + 2) != 0) return field;
    }
    return std::nullopt;
  }

  // Completes a sentence about a table that stores a field of a later schema. Empty for any other.
  std::string UnknownField(const void* table, const reflection::Object& layout) {
    const std::optional<size_t> field = FirstFieldFrom(table, layout.fields()->size());
    if (!field) return "";
    const std::string_view name = layout.name()->string_view();
    return absl::StrCat("has the unknown field ", *field, " in its table ", name.substr(name.rfind('.') + 1));
  }

  template <typename T>
  std::string UnknownField(const T& table) {
    static const reflection::Object& layout = *Layout().objects()->LookupByKey(T::GetFullyQualifiedName());
    return UnknownField(&table, layout);
  }

  template <typename T>
  void RefuseUnknownField(const T& table) {
    if (const std::string field = UnknownField(table); !field.empty()) Refuse("the model ", field);
  }

  template <typename T>
  void LimitByUnknownField(const T& table, TensorInfo& tensor) {
    if (std::string field = UnknownField(table); !field.empty()) tensor.limitation = std::move(field);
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

  Sparsity ReadSparsity(const schema::Sparsity& stored, TensorInfo& tensor) {
    LimitByUnknownField(stored, tensor);
    Sparsity sparsity = {Numbers(stored.traversal_order()), Numbers(stored.block_map())};
    for (const schema::SparseLevel* level : Tables(stored.levels())) {
      LimitByUnknownField(*level, tensor);
      const bool is_compressed = level->format() == schema::LevelFormat::SPARSE_CSR;
      if (!is_compressed && level->format() != schema::LevelFormat::DENSE) {
        tensor.limitation = absl::StrCat("has the unknown sparse format ", static_cast<int>(level->format()));
      }
      sparsity.levels.push_back({is_compressed, level->dense_size(), Indices(level->segments_type(), level->segments()),
                                 Indices(level->indices_type(), level->indices())});
    }
    return sparsity;
  }

  void ReadQuantization(const schema::Quantization& stored, TensorInfo& tensor) {
    LimitByUnknownField(stored, tensor);
    if (const schema::BlockwiseQuantization* blocks = stored.details_as_BlockwiseQuantization()) {
      LimitByUnknownField(*blocks, tensor);
      if (blocks->zero_points() != kOmitted) tensor.limitation = "has blockwise zero points, which are not supported";
      tensor.blocks = {blocks->scales(), blocks->block_size()};
    } else if (stored.details_type() != schema::QuantizationDetails::NONE) {
      tensor.limitation = "has custom or incomplete blockwise quantization, which is not supported";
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
    const auto [lowest, highest] = std::ranges::minmax(grid.zero_points);
    if (WidthOf(tensor.dtype) <= 2 && (static_cast<double>(lowest) < LowestOf(tensor.dtype) ||
                                       static_cast<double>(highest) > HighestOf(tensor.dtype))) {
      tensor.limitation = "has a zero point that its type cannot hold";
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
      LimitByUnknownField(buffer, tensor);
    }
    if (tensor.is_variable && tensor.data.size() > 0)
      tensor.limitation = "is a variable with data, which TFLite rejects";
    if (stored.external_buffer() != 0) tensor.limitation = "has an 'external_buffer', which is not supported";
    LimitByUnknownField(stored, tensor);
    if (stored.quantization() != nullptr) ReadQuantization(*stored.quantization(), tensor);
    if (stored.sparsity() != nullptr) tensor.sparsity = ReadSparsity(*stored.sparsity(), tensor);
    return tensor;
  }

  // Without a table, TFLite takes every field to be zero, whatever its default.
  Attr ReadField(const flatbuffers::Table* table, const reflection::Field& field, Operator& op) {
    const reflection::Type& type = *field.type();
    if (type.base_type() == reflection::Float) return table ? flatbuffers::GetFieldF<float>(*table, field) : 0.0;
    if (type.base_type() == reflection::String) return Text(table ? flatbuffers::GetFieldS(*table, field) : nullptr);
    if (type.base_type() == reflection::Vector && type.element() == reflection::Float) {
      return Numbers<double>(table ? flatbuffers::GetFieldV<float>(*table, field) : nullptr);
    }
    if (type.base_type() == reflection::Vector && type.element() == reflection::Long) {
      return Numbers(table ? flatbuffers::GetFieldV<int64_t>(*table, field) : nullptr);
    }
    if (type.base_type() == reflection::Vector && type.element() == reflection::Bool) {
      return Numbers(table ? flatbuffers::GetFieldV<uint8_t>(*table, field) : nullptr);
    }
    if (type.base_type() == reflection::Vector) {
      return Numbers(table ? flatbuffers::GetFieldV<int32_t>(*table, field) : nullptr);
    }
    const int64_t number = table ? IntegerField(*table, field) : 0;
    if (type.index() < 0) return number;
    const reflection::Enum& names = *Layout().enums()->Get(type.index());
    const reflection::EnumVal* name = names.values()->LookupByKey(number);
    if (name == nullptr) {
      op.limitation = absl::StrCat("its option ", Quoted(field.name()->str()), " has the unknown value ", number);
      return number;
    }
    if (names.name()->string_view().ends_with("TensorType")) return DTypeOf(number);
    return name->name()->str();
  }

  // Options of a type that is not the operator's own are harmless if they are empty, as most tables of options are.
  void CheckForeignOptions(const StoredOptions& stored, Operator& op) {
    // The generated verifier passes over the members of a union that it does not know.
    if (!VerifierOf(file_).VerifyTableStart(static_cast<const uint8_t*>(stored.table))) Malformed();
    const std::optional<size_t> field = FirstFieldFrom(stored.table, 0);
    if (!field) return;
    const reflection::EnumVal* known =
        Layout().enums()->LookupByKey(stored.union_name)->values()->LookupByKey(stored.type);
    op.limitation = known && stored.type != 0
                        ? absl::StrCat("it holds ", known->name()->str(), ", which are another operator's")
                        : absl::StrCat("its options of type ", stored.type, " have the unknown field ", *field);
  }

  void ReadOptions(const schema::Operator& stored, Operator& op) {
    const auto own = op.is_custom ? OptionTables().end() : OptionTables().find(op.name);
    const void* table = nullptr;
    for (const StoredOptions& options :
         {StoredOptions{kOptions, static_cast<int64_t>(stored.options_type()), stored.options()},
          StoredOptions{kMoreOptions, static_cast<int64_t>(stored.more_options_type()), stored.more_options()}}) {
      if (own != OptionTables().end() && own->second.union_name == options.union_name &&
          own->second.type == options.type) {
        table = options.table;
      } else if (options.table != nullptr) {
        CheckForeignOptions(options, op);
      }
    }
    if (own == OptionTables().end()) return;
    const reflection::Object& layout = *own->second.layout;
    if (const std::string field = table ? UnknownField(table, layout) : ""; !field.empty())
      op.limitation = "it " + field;
    for (const reflection::Field* field : *layout.fields()) {
      if (field->deprecated()) continue;
      op.options.Set(field->name()->string_view(),
                     ReadField(static_cast<const flatbuffers::Table*>(table), *field, op));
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
    op.intermediates = TensorIndices(stored.intermediates(), tensor_count, /*may_omit=*/true);
    ReadOptions(stored, op);
    op.custom_options =
        Payload(stored.custom_options(), stored.large_custom_options_offset(), stored.large_custom_options_size());
    if (!op.is_custom && op.custom_options.size() > 0) op.limitation = "it is a builtin, but has 'custom_options'";
    if (stored.custom_options_format() != 0) op.limitation = "its 'custom_options_format' is unknown";
    for (const std::string& field : {UnknownField(stored), UnknownField(code)}) {
      if (!field.empty()) op.limitation = "it " + field;
    }
    return op;
  }

  Subgraph ReadSubgraph(const schema::Subgraph& stored) {
    RefuseUnknownField(stored);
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
  const schema::Model& root_;
  std::vector<const schema::Buffer*> buffers_;
  std::vector<const schema::OperatorCode*> codes_;
  size_t budget_;
};

}  // namespace

Model ReadModel(const Bytes& file) {
  flatbuffers::Verifier verifier = VerifierOf(file);
  if (!schema::VerifyModelBuffer(verifier)) Malformed();
  return Reader(file).Read();
}

}  // namespace tf2onnx::tflite
