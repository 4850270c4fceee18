#include "tf/stateful_ops.h"

#include <functional>

namespace tf2onnx::tf {
namespace {

std::string SharedNameOf(const NodeDef& node) {
  const Attr* attr = node.attrs.Find("shared_name");
  const std::string* name = attr ? attr->GetIf<std::string>() : nullptr;
  // What TensorFlow writes for a resource that is shared with nothing.
  constexpr std::string_view kAnonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  return name != nullptr && !name->empty() && *name != kAnonymous ? absl::StrCat(node.op, " ", *name) : "";
}

bool IsInOuterGraph(const GraphDef& graph, const NodeDef* node) {
  return std::less_equal()(graph.nodes.data(), node) && std::less()(node, graph.nodes.data() + graph.nodes.size());
}

}  // namespace

Resource*& GlobalResources::SlotOf(const NodeDef& node) {
  const std::string name = IsInOuterGraph(graph_, &node) ? "" : SharedNameOf(node);
  if (name.empty()) return by_node_[&node];
  if (!has_shared_names_) {
    for (const NodeDef& outer : graph_.nodes) by_shared_name_.try_emplace(SharedNameOf(outer), &outer);
    has_shared_names_ = true;
  }
  return by_node_[by_shared_name_.try_emplace(name, &node).first->second];
}

Value* StatefulOp::Input(size_t index) const {
  if (index >= inputs.size()) Refuse("input ", index, " is missing");
  return trace.Dereference(inputs[index]);
}

Resource& StatefulOp::Target(Resource::Kind kind) const {
  Resource* resource = inputs.empty() ? nullptr : trace.ResourceOf(inputs[0]);
  if (resource == nullptr || resource->kind != kind) {
    Refuse("its handle is fed, chosen at run time, or made by an op that is not supported");
  }
  return *resource;
}

const StatefulHandlers& AllStatefulHandlers() {
  static const StatefulHandlers kHandlers = [] {
    StatefulHandlers handlers;
    AddVariableOps(handlers);
    AddTableOps(handlers);
    AddTensorArrayOps(handlers);
    AddDatasetOps(handlers);
    return handlers;
  }();
  return kHandlers;
}

const StatefulHandler* FindStatefulHandler(std::string_view op) {
  const auto found = AllStatefulHandlers().find(op);
  return found == AllStatefulHandlers().end() ? nullptr : &found->second;
}

}  // namespace tf2onnx::tf
