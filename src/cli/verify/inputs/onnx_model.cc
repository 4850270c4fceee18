#include "cli/verify/inputs/onnx_model.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "import/wire.h"
#include "ir/onnx_ops.h"
#include "schema/onnx_wire.h"

namespace tf2onnx::cli {
namespace {

// Field numbers of onnx.proto.
constexpr uint32_t kModelGraph = 7;
enum GraphField : uint8_t { kNode = 1, kInitializer = 5, kGraphInput = 11, kGraphOutput = 12 };
enum NodeField : uint8_t { kInput = 1, kOutput = 2, kOpType = 4, kAttribute = 5, kDomain = 7 };
enum AttributeField : uint8_t { kName = 1, kFloat, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings };
constexpr uint32_t kAttributeType = 20;  // Whose values are those fields' numbers, less 1.
enum TensorField : uint8_t { kDims = 1, kDataType, kFloatData = 4, kInt32Data, kInt64Data = 7, kTensorName };
enum ValueInfoField : uint8_t { kValueName = 1, kValueType };
constexpr uint32_t kTensorType = 1;
enum TensorTypeField : uint8_t { kElementType = 1, kShape };
enum DimensionField : uint8_t { kDimValue = 1, kDimParam };

constexpr int64_t kLargestConstant = 1 << 14;

std::vector<std::string_view> Repeated(std::string_view message, uint32_t number) {
  std::vector<std::string_view> items;
  for (const WireField& field : WireFields(message)) {
    if (field.number == number) items.push_back(field.Data());
  }
  return items;
}

Ints RepeatedInts(std::string_view message, uint32_t number, WireType type = WireType::kVarint) {
  Ints items;
  for (const WireField& field : WireFields(message)) {
    if (field.number != number) continue;
    field.ForEachScalar(type, [&](uint64_t bits) { items.push_back(static_cast<int64_t>(bits)); });
  }
  return items;
}

std::vector<double> RepeatedFloats(std::string_view message, uint32_t number) {
  std::vector<double> items;
  for (const int64_t bits : RepeatedInts(message, number, WireType::kFixed32)) {
    items.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return items;
}

OnnxValue ConstantValue(const Tensor& tensor) {
  return {.dtype = tensor.dtype(), .dims = tensor.dims(), .constant = tensor};
}

OnnxValue ReadTensor(std::string_view proto) {
  const DType dtype = DTypeOfOnnx(static_cast<int>(IntField(proto, kDataType)));
  const Ints dims = RepeatedInts(proto, kDims);
  const int64_t count = CheckedProduct(dims);
  // Only shapes matter, so types of 4 or 8 bits that the IR lacks can pass for int8.
  if (dtype == DType::kInvalid) return {.dtype = DType::kInt8, .dims = dims};
  if (count > kLargestConstant || WidthOf(dtype) == 0) return {.dtype = dtype, .dims = dims};
  if (const std::string_view raw = DataField(proto, kRawDataField); std::ssize(raw) == count * WidthOf(dtype)) {
    return ConstantValue(Tensor::FromBytes(dtype, dims, Bytes::Own(std::string(raw))));
  }
  const Ints ints = RepeatedInts(proto, dtype == DType::kInt64 ? kInt64Data : kInt32Data);
  if (!IsFloat(dtype) && std::ssize(ints) == count) return ConstantValue(Tensor::FromInts(dtype, dims, ints));
  const std::vector<double> floats = RepeatedFloats(proto, kFloatData);
  if (IsFloat(dtype) && std::ssize(floats) == count) return ConstantValue(Tensor::FromDoubles(dtype, dims, floats));
  return {.dtype = dtype, .dims = dims};
}

void ReadDeclaration(std::string_view value_info, OnnxValue& value) {
  const std::string_view type = DataField(DataField(value_info, kValueType), kTensorType);
  value.dtype = DTypeOfOnnx(static_cast<int>(IntField(type, kElementType)));
  for (const std::string_view shape : Repeated(type, kShape)) {
    value.dims.emplace();
    value.dim_names.clear();
    for (const WireField& dim : WireFields(shape)) {
      const Ints size = RepeatedInts(dim.Data(), kDimValue);
      value.dims->push_back(size.empty() ? -1 : size[0]);
      value.dim_names.emplace_back(DataField(dim.Data(), kDimParam));
    }
  }
}

std::optional<Attr> ReadAttribute(std::string_view proto, std::string_view name) {
  switch (IntField(proto, kAttributeType) + 1) {
    case kFloat:
      return RepeatedFloats(proto, kFloat).empty() ? 0.0 : RepeatedFloats(proto, kFloat)[0];
    case kInt:
      if (name == "to" || name == "dtype") return DTypeOfOnnx(static_cast<int>(IntField(proto, kInt)));
      return IntField(proto, kInt);
    case kString:
      return DataField(proto, kString);
    case kTensor:
      return ReadTensor(DataField(proto, kTensor)).constant;
    case kFloats:
      return RepeatedFloats(proto, kFloats);
    case kInts:
      return RepeatedInts(proto, kInts);
    case kStrings: {
      const std::vector<std::string_view> texts = Repeated(proto, kStrings);
      return std::vector<std::string>(texts.begin(), texts.end());
    }
    default:
      return std::nullopt;
  }
}

OnnxValue ValueOfConstantNode(std::string_view attribute) {
  const std::string_view name = DataField(attribute, kName);
  if (name == "value") return ReadTensor(DataField(attribute, kTensor));
  if (name == "value_ints") return ConstantValue(Tensor::Int64Vector(RepeatedInts(attribute, kInts)));
  if (name == "value_int") return ConstantValue(Tensor::FromInts(DType::kInt64, {}, {IntField(attribute, kInt)}));
  if (name != "value_float" && name != "value_floats") return {};
  const std::vector<double> floats = RepeatedFloats(attribute, name == "value_float" ? kFloat : kFloats);
  const Ints dims = name == "value_float" && floats.size() == 1 ? Ints{} : Ints{std::ssize(floats)};
  return ConstantValue(Tensor::FromDoubles(DType::kFloat32, dims, floats));
}

// What older opsets give as attributes, in the order of today's inputs 1, 2 and so on.
std::vector<std::string_view> FormerAttributes(const std::string& op) {
  if (op == "Squeeze" || op == "Unsqueeze" || IsReduction(op)) return {"axes"};
  if (op == "Slice") return {"starts", "ends", "axes"};
  if (op == "Split") return {"split"};
  if (op == "Pad") return {"pads"};
  if (op == "TopK") return {"k"};
  return {};
}

class Reader {
 public:
  OnnxModel Read(std::string_view proto) && {
    const std::string_view graph = DataField(proto, kModelGraph);
    model_.graph = ReadGraph(graph);
    for (const std::string_view output : Repeated(graph, kGraphOutput)) {
      OnnxValue& value = model_.values[Find(DataField(output, kValueName))];
      if (value.dtype == DType::kInvalid) ReadDeclaration(output, value);
    }
    return std::move(model_);
  }

 private:
  int64_t Define(std::string_view name, OnnxValue value = {}) {
    value.name = name;
    model_.values.push_back(std::move(value));
    return numbers_[name] = std::ssize(model_.values) - 1;
  }

  int64_t Find(std::string_view name) { return numbers_.contains(name) ? numbers_[name] : Define(name); }

  OnnxGraph ReadGraph(std::string_view proto) {
    OnnxGraph graph;
    const int64_t first_value = std::ssize(model_.values);
    for (const std::string_view tensor : Repeated(proto, kInitializer)) {
      Define(DataField(tensor, kTensorName), ReadTensor(tensor));
    }
    for (const std::string_view input : Repeated(proto, kGraphInput)) {
      const std::string_view name = DataField(input, kValueName);
      if (numbers_.contains(name) && numbers_[name] >= first_value) continue;
      ReadDeclaration(input, model_.values[graph.inputs.emplace_back(Define(name))]);
    }
    for (const std::string_view node : Repeated(proto, kNode)) {
      if (DataField(node, kOpType) == "Constant") {
        Define(DataField(node, kOutput), ValueOfConstantNode(DataField(node, kAttribute)));
      } else {
        graph.nodes.push_back(ReadNode(node));
      }
    }
    for (const std::string_view output : Repeated(proto, kGraphOutput)) {
      graph.outputs.push_back(Find(DataField(output, kValueName)));
    }
    return graph;
  }

  OnnxNode ReadNode(std::string_view proto) {
    OnnxNode node;
    node.id = node_count_++;
    const std::string_view domain = DataField(proto, kDomain);
    node.op = DataField(proto, kOpType);
    if (!domain.empty() && domain != "ai.onnx") node.op = absl::StrCat(domain, ".", node.op);
    for (const std::string_view name : Repeated(proto, kInput)) {
      node.inputs.push_back(name.empty() ? kOmitted : Find(name));
    }
    std::vector<std::string_view> attributes = Repeated(proto, kAttribute);
    std::ranges::stable_partition(attributes, [](std::string_view a) { return DataField(a, kName) == "then_branch"; });
    for (const std::string_view attribute : attributes) {
      const std::string_view name = DataField(attribute, kName);
      if (std::optional<Attr> attr = ReadAttribute(attribute, name)) node.attrs.Set(name, std::move(*attr));
      for (const std::string_view region : Repeated(attribute, kGraph)) node.regions.push_back(ReadGraph(region));
    }
    for (const std::string_view name : Repeated(proto, kOutput)) node.outputs.push_back(Define(name));
    Respell(node);
    return node;
  }

  void Respell(OnnxNode& node) {
    for (const std::string_view name : FormerAttributes(node.op)) {
      if (!node.attrs.Has(name)) continue;
      const Ints numbers = name == "k" ? Ints{node.attrs.Int(name)} : node.attrs.IntList(name);
      node.inputs.push_back(Define("", ConstantValue(Tensor::Int64Vector(numbers))));
      node.attrs.Erase(name);
    }
    if (node.op == "Upsample" && node.attrs.Has("scales")) {
      const std::vector<double>& scales = node.attrs.FloatList("scales");
      node.inputs.push_back(
          Define("", ConstantValue(Tensor::FromDoubles(DType::kFloat32, {std::ssize(scales)}, scales))));
    }
    if (node.op == "Upsample") node.op = "Resize";
    if (node.op == "Resize" && node.inputs.size() == 2) node.inputs.insert(node.inputs.begin() + 1, kOmitted);
    if (node.op == "Scatter") node.op = "ScatterElements";
  }

  OnnxModel model_;
  std::unordered_map<std::string_view, int64_t>
      numbers_;  // Regions side by side may reuse a name; the last one counts.
  int64_t node_count_ = 0;
};

void AddNodes(const OnnxGraph& graph, std::vector<const OnnxNode*>& nodes) {
  for (const OnnxNode& node : graph.nodes) {
    nodes.push_back(&node);
    for (const OnnxGraph& region : node.regions) AddNodes(region, nodes);
  }
}

}  // namespace

std::vector<const OnnxNode*> OnnxModel::Nodes() const {
  std::vector<const OnnxNode*> nodes;
  AddNodes(graph, nodes);
  return nodes;
}

OnnxModel ReadOnnxModel(const std::string& path) { return Reader().Read(Bytes::MapFile(path).view()); }

}  // namespace tf2onnx::cli
