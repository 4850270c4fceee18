#include "export/model_encoder.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <map>

#include "export/four_bits.h"
#include "export/names.h"
#include "ir/onnx_ops.h"
#include "schema/profile.h"

namespace tf2onnx {
namespace {

// Field numbers of onnx.proto.
struct ModelProto {
  static constexpr int kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kGraph = 7, kOpsetImport = 8;
};
struct OperatorSetIdProto {
  static constexpr int kDomain = 1, kVersion = 2;
};
struct GraphProto {
  static constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kValueInfo = 13;
};
struct NodeProto {
  static constexpr int kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7;
};
struct ValueInfoProto {
  static constexpr int kName = 1, kType = 2;
};
struct TypeProto {
  static constexpr int kTensorType = 1, kSequenceType = 4, kElemType = 1, kShape = 2;
};
struct TensorShapeProto {
  static constexpr int kDim = 1, kDimValue = 1, kDimParam = 2;
};
struct ExternalTensorProto {
  static constexpr int kExternalData = 13, kDataLocation = 14, kKey = 1, kValue = 2;
};

// The oldest version of the file format that has the opset, so that old runtimes read the file.
int IrVersionOf(int opset) {
  constexpr std::array kFirstOpsets = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};  // Of versions 4 and up.
  return 3 + static_cast<int>(std::ranges::upper_bound(kFirstOpsets, opset) - kFirstOpsets.begin());
}

// Shape inference reads constants such as shapes and axes, but only from the graph of the node that uses them, and
// never from external data.
bool IsOperand(const Tensor& tensor) {
  constexpr size_t kMostBytes = 256;
  constexpr int64_t kMostSplits = 65536;
  if (tensor.dtype() == DType::kString) return tensor.size() <= 1;
  return tensor.byte_size() <= kMostBytes ||
         (tensor.dtype() == DType::kInt64 && tensor.rank() == 1 && tensor.size() <= kMostSplits);
}

bool IsWeight(const Tensor& tensor) { return tensor.byte_size() >= 1024 && !IsOperand(tensor); }

// Nothing else tells a reader the types that a custom op gives. ONNX's inference rejects a Resize whose sizes it cannot
// count, and takes an unknown width of Attention's values for 0. It knows less than we do.
bool NeedsDeclaring(const Value& output) {
  const auto sets_sizes = [&](const Use& use) {
    return (use.index == 3 && use.user->Is("Resize")) ||
           (use.index == 2 && use.user->Is("Attention") && output.has_rank() && output.rank() == 3);
  };
  return IsOpaque(output.producer()->op()) ? output.dtype() != DType::kInvalid
                                           : std::ranges::any_of(output.uses(), sets_sizes);
}

// After no iterations, a runtime takes the shape of a scan from what the body declares, so that says all that is known.
Type RegionOutputType(const Graph& region, size_t index) {
  const Type& type = region.outputs()[index]->type();
  const Node& owner = *region.owner();
  const bool is_scan = owner.Is("Loop") && index + 1 >= region.inputs().size();
  const Value* stacked = is_scan ? owner.output(index - 1) : nullptr;
  if (stacked == nullptr || !stacked->has_rank() || stacked->rank() == 0) return type;
  return Refined(type, {type.dtype, Shape(stacked->shape().begin() + 1, stacked->shape().end())});
}

// `dims` has a name for each symbolic dimension, or is null to leave them anonymous.
Message EncodeValueInfo(std::string_view name, const Type& type, const std::vector<std::string>* dims = nullptr) {
  Message tensor;
  tensor.Int(TypeProto::kElemType, OnnxTypeOf(type.dtype));
  if (type.shape && !type.is_sequence) {
    Message shape;
    for (size_t axis = 0; axis < type.shape->size(); ++axis) {
      Message dim;
      if ((*type.shape)[axis].is_static()) {
        dim.Int(TensorShapeProto::kDimValue, (*type.shape)[axis].value());
      } else if (dims != nullptr) {
        dim.String(TensorShapeProto::kDimParam, (*dims)[axis]);
      }
      shape.Child(TensorShapeProto::kDim, dim);
    }
    tensor.Child(TypeProto::kShape, shape);
  }
  Message proto = Message().Child(TypeProto::kTensorType, tensor);
  if (type.is_sequence) proto = Message().Child(TypeProto::kSequenceType, Message().Child(TypeProto::kElemType, proto));
  return Message().String(ValueInfoProto::kName, name).Child(ValueInfoProto::kType, proto);
}

std::string_view RegionName(const Node& node, size_t index) {
  if (!node.Is("If")) return "body";
  return index == 0 ? "then_branch" : "else_branch";
}

// A recurrent layer saves work on the outputs that it does not list. The others all get names, read or not, because
// some runtimes take an output without one for the value of every omitted input.
Values ListedOutputs(const Node& node) {
  const bool is_recurrent = node.Is("LSTM") || node.Is("GRU") || node.Is("RNN");
  Values outputs = node.outputs();
  while (is_recurrent && outputs.size() > 1 && outputs.back()->uses().empty()) outputs.pop_back();
  return outputs;
}

class ModelEncoder {
 public:
  ModelEncoder(const Graph& graph, const Target& target, const ExportOptions& options)
      : root_(graph), target_(target), options_(options), dim_names_(graph), value_names_(graph.NextValueId()) {}

  EncodedModel Encode() && {
    Message interface;
    for (const Value* input : root_.inputs()) {
      value_names_[input->id()] = value_table_.Claim(input->name());
      Declare(GraphProto::kInput, *input, value_names_[input->id()], model_.summary.inputs, interface);
    }
    const std::vector<std::string> outputs = NameModelOutputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      Declare(GraphProto::kOutput, *root_.outputs()[i], outputs[i], model_.summary.outputs, interface);
    }

    EncodeNodes(root_, root_scope_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& output = *root_.outputs()[i];
      if (value_names_[output.id()] != outputs[i]) EncodeIdentity(output, outputs[i], root_scope_);
    }
    model_.before_weights = std::move(root_scope_.nodes);
    model_.before_weights.String(GraphProto::kName, options_.graph_name).Raw(root_scope_.initializers.bytes());
    model_.after_weights.Raw(interface.bytes()).Raw(root_scope_.value_infos.bytes());
    EncodeHeader();
    model_.value_names = std::move(value_names_);
    return std::move(model_);
  }

 private:
  // The parts of one GraphProto.
  struct Scope {
    Message nodes;
    Message initializers;
    Message value_infos;
    absl::flat_hash_map<const Value*, std::string> constants;
  };

  // A node's result takes the name of the first output that it is. The rest need an Identity.
  std::vector<std::string> NameModelOutputs() {
    std::vector<std::string> names;
    for (size_t i = 0; i < root_.outputs().size(); ++i) {
      const Value& output = *root_.outputs()[i];
      const std::string wanted = i < root_.output_names().size() ? root_.output_names()[i] : "output";
      std::string& own = value_names_[output.id()];
      const bool passes_through = !own.empty() && own == wanted && std::ranges::find(names, own) == names.end();
      names.push_back(passes_through ? own : value_table_.Claim(wanted));
      if (own.empty() && output.producer() != nullptr) own = names.back();
    }
    return names;
  }

  std::vector<std::string> DimNamesOf(const Value& value, const std::string& name) {
    std::vector<std::string> dims;
    for (const Dim& dim : value.shape()) {
      dims.push_back(dim.is_static() ? dim.ToString() : dim_names_.NameOf(dim, name, dims.size()));
    }
    return dims;
  }

  // Equal sizes share a name. It has the form that ONNX's shape inference gives to unknown sizes, as a runtime may take
  // any other for a symbol, which then contradicts the sizes that its user gives the inputs.
  std::vector<std::string> InnerDimNamesOf(const Value& value) {
    std::vector<std::string> dims;
    for (const Dim& dim : value.shape()) {
      dims.push_back(absl::StrCat("unk__", inner_dims_.try_emplace(dim, inner_dims_.size()).first->second));
    }
    return dims;
  }

  void Declare(int field, const Value& value, const std::string& name, std::vector<ExportedValue>& list, Message& out) {
    ExportedValue exported{name, value.dtype(), std::nullopt};
    std::vector<std::string> dims;
    if (value.has_rank() && !value.type().is_sequence) {
      exported.dims = dims = DimNamesOf(value, name);
    }
    out.Child(field, EncodeValueInfo(name, value.type(), &dims));
    list.push_back(std::move(exported));
  }

  void EncodeHeader() {
    model_.before_graph.Int(ModelProto::kIrVersion, IrVersionOf(target_.opset()));
    model_.before_graph.String(ModelProto::kProducerName, "tf2onnx-cpp");
    model_.before_graph.String(ModelProto::kProducerVersion, options_.producer_version);
    for (const auto& [domain, version] : options_.extra_opsets) domains_[domain] = std::max(domains_[domain], version);
    domains_[""] = target_.opset();
    for (const auto& [domain, version] : domains_) {
      model_.after_graph.Child(
          ModelProto::kOpsetImport,
          Message().String(OperatorSetIdProto::kDomain, domain).Int(OperatorSetIdProto::kVersion, version));
    }
  }

  void UseDomain(std::string_view domain, const Node& node) {
    int version = 1;
    if (domain == kMlDomain) {
      const auto is_tensor = [](const Attrs::Entry& entry) { return entry.second.GetIf<Tensor>() != nullptr; };
      version = std::ranges::any_of(node.attrs(), is_tensor) ? 4 : 2;
    }
    int& used = domains_[std::string(domain)];
    used = std::max(used, version);
  }

  std::string NameOf(const Value& value, std::string_view user, Scope& scope) {
    const Tensor* tensor = value.constant();
    if (tensor == nullptr) return value_names_[value.id()];
    const bool is_operand = IsOperand(*tensor);
    Scope& home = is_operand ? scope : root_scope_;
    const auto [entry, is_new] = home.constants.try_emplace(&value);
    if (!is_new) return entry->second;

    // Small constants are shared by unrelated nodes, so the name of one of them would mislead.
    std::string wanted = tensor->size() > 8 ? absl::StrCat(user, "/weight") : "const";
    if (!value.name().empty() && tensor->size() > 1) wanted = ShortName(value.name());
    entry->second = value_table_.Claim(wanted);
    const std::string& name = entry->second;
    if (HoldsFourBitLevels(value)) {
      model_.weights.push_back({name, PackedInPairs(*tensor), EncodeTensorHeader(kOnnxInt4, tensor->dims(), name)});
    } else if (IsWeight(*tensor)) {
      model_.weights.push_back({name, *tensor, EncodeTensorHeader(*tensor, name)});
    } else {
      home.initializers.Child(GraphProto::kInitializer, EncodeTensor(*tensor, name));
    }
    return name;
  }

  std::string NameNode(const Node& node) {
    const std::string_view op = SplitDomain(node.op()).name;
    if (!node.source() || node.source()->name.empty()) return node_table_.Claim(op);
    const std::string stem = ShortName(node.source()->name);
    return node_table_.Claim(node.source()->op.starts_with(op) ? stem : absl::StrCat(stem, "/", op));
  }

  void EncodeNodes(const Graph& graph, Scope& scope) {
    for (const Node* node = graph.first(); node != graph.terminator(); node = node->next()) EncodeNode(*node, scope);
  }

  void EncodeNode(const Node& node, Scope& scope) {
    const auto [domain, op] = SplitDomain(node.op());
    if (domain == "internal") Bug(node.op(), " reached the exporter");
    const std::string name = NameNode(node);
    Message out;
    size_t input_count = node.inputs().size();
    // Runtimes want both leading inputs of a Loop listed, even if it carries nothing.
    while (input_count > 0 && node.input(input_count - 1) == nullptr) --input_count;
    if (node.Is("Loop")) input_count = std::max<size_t>(input_count, 2);
    for (size_t i = 0; i < input_count; ++i) {
      out.String(NodeProto::kInput, node.input(i) != nullptr ? NameOf(*node.input(i), name, scope) : "");
    }
    for (const Value* output : ListedOutputs(node)) {
      std::string& own = value_names_[output->id()];
      if (own.empty()) {
        own = value_table_.Claim(output->name().empty() ? absl::StrCat(name, ":", output->index())
                                                        : ShortName(output->name()));
        if (target_.profile().wants_declared_shape(*output)) {
          const std::vector<std::string> dims = InnerDimNamesOf(*output);
          scope.value_infos.Child(GraphProto::kValueInfo, EncodeValueInfo(own, output->type(), &dims));
        } else if (NeedsDeclaring(*output)) {
          scope.value_infos.Child(GraphProto::kValueInfo, EncodeValueInfo(own, output->type()));
        }
      }
      out.String(NodeProto::kOutput, own);
    }
    out.String(NodeProto::kName, name).String(NodeProto::kOpType, op);

    const Signature* signature = node.attrs().empty() ? nullptr : SignatureOf(node.op(), target_.opset());
    for (const auto& [key, attr] : node.attrs())
      out.Child(NodeProto::kAttribute, EncodeAttribute(key, attr, signature));
    for (size_t i = 0; i < node.regions().size(); ++i) {
      const std::string_view key = RegionName(node, i);
      out.Child(NodeProto::kAttribute, EncodeGraphAttribute(key, EncodeRegion(node.region(i), key)));
    }
    if (!domain.empty()) {
      out.String(NodeProto::kDomain, domain);
      UseDomain(domain, node);
    }
    scope.nodes.Child(GraphProto::kNode, out);
    ++model_.summary.op_counts[node.op()];
  }

  void EncodeIdentity(const Value& value, std::string_view result, Scope& scope) {
    Message out;
    out.String(NodeProto::kInput, NameOf(value, result, scope)).String(NodeProto::kOutput, result);
    out.String(NodeProto::kName, node_table_.Claim("Identity")).String(NodeProto::kOpType, "Identity");
    scope.nodes.Child(GraphProto::kNode, out);
    ++model_.summary.op_counts["Identity"];
  }

  // Symbolic dimensions stay anonymous here, since they may stand for another size in each iteration.
  Message EncodeRegion(const Graph& region, std::string_view role) {
    Scope scope;
    Message interface;
    for (const Value* input : region.inputs()) {
      std::string& name = value_names_[input->id()];
      name = value_table_.Claim(input->name().empty() ? absl::StrCat(role, "_in") : ShortName(input->name()));
      interface.Child(GraphProto::kInput, EncodeValueInfo(name, input->type()));
    }
    EncodeNodes(region, scope);

    absl::flat_hash_map<const Value*, int> times_returned;
    for (size_t i = 0; i < region.outputs().size(); ++i) {
      const Value* output = region.outputs()[i];
      std::string name = value_names_[output->id()];
      if (output->producer() == nullptr || output->graph() != &region || times_returned[output]++ > 0) {
        name = value_table_.Claim(absl::StrCat(role, "_out"));
        EncodeIdentity(*output, name, scope);
      }
      interface.Child(GraphProto::kOutput, EncodeValueInfo(name, RegionOutputType(region, i)));
    }
    Message out = std::move(scope.nodes);
    out.String(GraphProto::kName, node_table_.Claim(role)).Raw(scope.initializers.bytes());
    out.Raw(interface.bytes()).Raw(scope.value_infos.bytes());
    return out;
  }

  const Graph& root_;
  const Target& target_;
  const ExportOptions& options_;
  DimNames dim_names_;
  std::map<Dim, size_t, Dim::Order> inner_dims_;
  NameTable node_table_;
  NameTable value_table_;
  std::vector<std::string> value_names_;  // By id. Constants are named in their scopes instead.
  std::map<std::string, int> domains_;
  Scope root_scope_;
  EncodedModel model_;
};

Message ExternalDataEntry(std::string_view key, std::string_view value) {
  return Message().String(ExternalTensorProto::kKey, key).String(ExternalTensorProto::kValue, value);
}

}  // namespace

std::string EncodedModel::Head(uint64_t gap) const {
  Message head = before_graph;
  head.Header(ModelProto::kGraph, before_weights.size() + gap + after_weights.size());
  return head.bytes() + before_weights.bytes();
}

std::string EncodedModel::WithExternalWeights(const std::vector<ExternalLocation>& locations) const {
  Message references;
  for (size_t i = 0; i < weights.size(); ++i) {
    Message tensor = weights[i].header;
    const auto add = [&](std::string_view key, const absl::AlphaNum& value) {
      tensor.Child(ExternalTensorProto::kExternalData, ExternalDataEntry(key, value.Piece()));
    };
    add("location", locations[i].file);
    add("offset", locations[i].offset);
    add("length", weights[i].tensor.byte_size());
    references.Child(GraphProto::kInitializer, tensor.Int(ExternalTensorProto::kDataLocation, 1));
  }
  return absl::StrCat(Head(references.size()), references.bytes(), Tail());
}

EncodedModel EncodeModel(const Graph& graph, const Target& target, const ExportOptions& options) {
  return ModelEncoder(graph, target, options).Encode();
}

std::string EncodedLocation(const std::string& file) { return ExternalDataEntry("location", file).bytes(); }

std::string InlineWeightPrefix(const Weight& weight) {
  Message tensor = weight.header;
  tensor.Header(kRawDataField, weight.tensor.byte_size());
  return Message()
      .Header(GraphProto::kInitializer, tensor.size() + weight.tensor.byte_size())
      .Raw(tensor.bytes())
      .bytes();
}

}  // namespace tf2onnx
