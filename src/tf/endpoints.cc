#include "tf/endpoints.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "support/text.h"

namespace tf2onnx::tf {
namespace {

template <typename T>
const T* FindAttr(const NodeDef* node, std::string_view name) {
  const Attr* attr = node != nullptr ? node->attrs.Find(name) : nullptr;
  return attr != nullptr ? attr->GetIf<T>() : nullptr;
}

// The placeholders, or the nodes with outputs that nothing reads.
std::vector<std::string> LikelyEndpoints(const GraphDef& graph, Role role) {
  absl::flat_hash_set<std::string_view> read;
  for (const NodeDef& node : graph.nodes) {
    for (const std::string_view input : node.inputs)
      read.insert(ParseTensorName(input.substr(input.starts_with('^'))).node);
  }
  std::vector<std::string> names;
  for (const NodeDef& node : graph.nodes) {
    const OpDef* op = FindOpDef(node.op);
    const bool is_terminal =
        !read.contains(node.name) && !node.inputs.empty() && (op == nullptr || !op->outputs.empty());
    if (role == Role::kInput ? node.op.starts_with("Placeholder") : is_terminal) names.push_back(node.name + ":0");
  }
  return names;
}

[[noreturn]] void RejectUnknown(const GraphDef& graph, std::string_view tensor, Role role) {
  const std::string_view noun = role == Role::kInput ? "input" : "output";
  std::vector<std::string> names;
  names.reserve(graph.nodes.size());
  for (const NodeDef& node : graph.nodes) names.push_back(node.name);
  std::string message = absl::StrCat("the graph has no node for ", noun, " ", Quoted(tensor));
  if (const auto nearest = NearestNames(ParseTensorName(tensor).node, names, 3); !nearest.empty()) {
    absl::StrAppend(&message, "; nearest names: ", QuotedList(nearest));
  }
  if (const auto likely = LikelyEndpoints(graph, role); !likely.empty()) {
    absl::StrAppend(&message, "; likely ", noun, "s: ", QuotedList(likely));
  }
  UsageError(message);
}

const NodeDef* InputNode(const NodeIndex& index, const NodeDef& node, size_t position) {
  return position < node.inputs.size() ? index.Find(ParseTensorName(node.inputs[position]).node) : nullptr;
}

std::optional<Ints> ConstantInput(const NodeIndex& index, const NodeDef& node, size_t position) {
  const NodeDef* input = InputNode(index, node, position);
  const Tensor* value = input != nullptr && input->op == "Const" ? FindAttr<Tensor>(input, "value") : nullptr;
  if (value == nullptr || !IsInteger(value->dtype()) || value->size() > Value::kMostElements) return std::nullopt;
  return value->ToInts();
}

PartialShape ListedShape(const NodeDef* node, std::string_view attr, int output) {
  const auto* shapes = FindAttr<std::vector<PartialShape>>(node, attr);
  return shapes != nullptr && output < std::ssize(*shapes) ? (*shapes)[output] : std::nullopt;
}

PartialShape DequeuedShape(const NodeIndex& index, const NodeDef& node, int output) {
  PartialShape shape = ListedShape(InputNode(index, node, 0), "shapes", output);
  const bool is_full_batch = node.op.starts_with("QueueDequeueMany");
  if (shape && (is_full_batch || node.op.starts_with("QueueDequeueUpTo"))) {
    const std::optional<Ints> count = is_full_batch ? ConstantInput(index, node, 1) : std::nullopt;
    shape->insert(shape->begin(), count && count->size() == 1 ? count->front() : -1);
  }
  return shape;
}

// The shape that follows from the node itself, whatever its inputs are.
PartialShape OwnShape(const GraphDef& graph, const NodeIndex& index, const NodeDef& node, int output) {
  if (node.op.starts_with("Placeholder") || node.op == "VariableV2") {
    const auto* shape = FindAttr<PartialShape>(&node, "shape");
    const bool is_unset = shape == nullptr || (node.op == "Placeholder" && HasLegacyShapes(graph) && *shape == Ints());
    return is_unset ? std::nullopt : *shape;
  }
  if (node.op.starts_with("QueueDequeue")) return DequeuedShape(index, node, output);
  if (EndsInputPipeline(node.op)) return ListedShape(&node, "output_shapes", output);
  if (node.op == "Reshape") return ConstantInput(index, node, 1);
  const Tensor* value = node.op == "Const" ? FindAttr<Tensor>(&node, "value") : nullptr;
  return value != nullptr ? PartialShape(value->dims()) : std::nullopt;
}

}  // namespace

NodeOutput FindEndpoint(const GraphDef& graph, const NodeIndex& index, std::string_view tensor, Role role) {
  const TensorName name = ParseTensorName(tensor);
  const NodeDef* node = index.Find(name.node);
  if (node == nullptr) RejectUnknown(graph, tensor, role);
  const std::optional<std::vector<DType>> types = OutputTypesOf(graph, *node);
  if (types && name.output >= std::ssize(*types)) {
    UsageError("tensor ", Quoted(tensor), " does not exist: node ", Quoted(node->name), " (", Printable(node->op),
               ") has only ", Count(std::ssize(*types), "output"));
  }
  return {node, name.output};
}

Type DeclaredType(const GraphDef& graph, const NodeIndex& index, NodeOutput tensor, bool use_hints) {
  const NodeDef& node = *tensor.node;
  const std::optional<std::vector<DType>> types = OutputTypesOf(graph, node);
  DType dtype = types ? (*types)[tensor.output] : DType::kInvalid;
  if (!types) {
    // An unknown op does not say what it gives, but an Identity that reads it does.
    const auto reader = std::ranges::find_if(graph.nodes, [&](const NodeDef& other) {
      if (other.op != "Identity" || other.inputs.empty() || FindAttr<DType>(&other, "T") == nullptr) return false;
      const TensorName input = ParseTensorName(other.inputs[0]);
      return input.node == node.name && input.output == tensor.output;
    });
    if (reader != graph.nodes.end()) dtype = reader->attrs.DataType("T");
  }
  if (dtype == DType::kInvalid) {
    Refuse("the element type of input ", Quoted(node.name), " (", Printable(node.op),
           ") is unknown or not supported; choose a later tensor with --inputs");
  }
  PartialShape shape = OwnShape(graph, index, node, tensor.output);
  if (!shape && use_hints) shape = ListedShape(&node, "_output_shapes", tensor.output);
  return {dtype, FromPartialShape(shape)};
}

}  // namespace tf2onnx::tf
