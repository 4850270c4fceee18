#include "import/tfjs.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "import/json.h"
#include "import/keras/importer.h"
#include "import/proto_json.h"
#include "import/signature.h"
#include "import/text_proto.h"
#include "import/tfjs_weights.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

using proto_json::AttrOf;
using proto_json::ShapeOf;
using proto_json::StringOf;
using proto_json::TypeOf;
using Weights = std::map<std::string, Tensor>;

// Converters often drop the version, but TF.js is younger than any graph for which it matters.
constexpr int kOldestProducer = 24;

// TF.js has few types, so an int64 or float64 constant is stored as a narrower one.
Tensor ConstantOf(const std::string& name, const Json& tensor, const Weights& weights) {
  const auto found = weights.find(name);
  if (found == weights.end()) Unreadable("its weight is missing from the model's weightsManifest");
  const Tensor& weight = found->second;
  const PartialShape declared = ShapeOf(Member(tensor, "tensorShape"));
  if (declared && !declared->empty() && *declared != weight.dims()) {
    Unreadable("its shape is ", ToString(*declared), ", but its weight's is ", ToString(weight.dims()));
  }
  const DType dtype = TypeOf(Member(tensor, "dtype"));
  if (dtype == weight.dtype() || dtype == DType::kInvalid) return weight;
  for (const DType type : {dtype, weight.dtype()}) {
    if (WidthOf(type) == 0 || IsComplex(type))
      Unreadable("its type is ", dtype, ", but its weight's is ", weight.dtype());
  }
  return Tensor::Deferred(dtype, weight.dims(), {weight}, [dtype](const std::vector<Tensor>& sources) {
    return Tensor::FromDoubles(dtype, sources[0].dims(), sources[0].ToDoubles());
  });
}

// TF.js has its own name for a fused depthwise convolution, and two steps that TensorFlow's fused ops lack.
void AddInTensorFlowTerms(tf::NodeDef node, bool in_function, std::vector<tf::NodeDef>& nodes) {
  if (node.op == "FusedDepthwiseConv2dNative") node.op = "_FusedDepthwiseConv2dNative";
  const Attr* fused_ops = node.attrs.Find("fused_ops");
  const auto* listed = fused_ops != nullptr ? fused_ops->GetIf<std::vector<std::string>>() : nullptr;
  if (listed != nullptr) {
    std::vector<std::string> steps = *listed;
    std::erase(steps, "NoOp");
    const auto alpha = std::find_if(node.inputs.rbegin(), node.inputs.rend(),
                                    [](const std::string& input) { return !input.starts_with('^'); });
    if (!steps.empty() && steps.back() == "Prelu" && alpha != node.inputs.rend()) {
      steps.pop_back();
      const std::string name = std::exchange(node.name, node.name + "/before_prelu");
      nodes.push_back({name, "Prelu", {node.name + (in_function ? ":output:0" : ""), *alpha}});
      node.inputs.erase(std::next(alpha).base());
    }
    node.attrs.Set("fused_ops", std::move(steps));
  }
  nodes.push_back(std::move(node));
}

std::vector<tf::NodeDef> NodesOf(const Json& list, const Weights& weights, bool in_function = false) {
  std::vector<tf::NodeDef> nodes;
  for (const Json& json : list) {
    tf::NodeDef node{StringOf(json.at("name")), StringOf(json.at("op"))};
    for (const Json& input : Member(json, "input")) node.inputs.push_back(StringOf(input));
    for (const auto& [name, attr] : Member(json, "attr").items()) {
      try {
        const bool is_weight = node.op == "Const" && name == "value";
        node.attrs.Set(name, is_weight ? ConstantOf(node.name, Member(attr, "tensor"), weights) : AttrOf(attr));
      } catch (const Error& error) {
        if (!name.starts_with('_')) node.defect = absl::StrCat("attribute ", Quoted(name), ": ", error.what());
      }
    }
    AddInTensorFlowTerms(std::move(node), in_function, nodes);
  }
  return nodes;
}

std::vector<tf::ArgDef> ArgsOf(const Json& list) {
  std::vector<tf::ArgDef> args;
  for (const Json& arg : list) args.push_back({StringOf(Member(arg, "name")), TypeOf(Member(arg, "type"))});
  return args;
}

tf::FunctionDef FunctionOf(const Json& json, const Weights& weights) {
  const Json& signature = json.at("signature");
  tf::FunctionDef function{.name = StringOf(Member(signature, "name")),
                           .arguments = ArgsOf(Member(signature, "inputArg")),
                           .results = ArgsOf(Member(signature, "outputArg")),
                           .nodes = NodesOf(Member(json, "nodeDef"), weights, /*in_function=*/true)};
  for (const auto& [result, value] : Member(json, "ret").items()) {
    // The converter prefixes a function's constants with its name, but not where they are returned.
    const std::string tensor = StringOf(value);
    const std::string prefixed = absl::StrCat(function.name, "/", tensor);
    function.returns[result] = weights.contains(std::string(NodeNameOf(prefixed))) ? prefixed : tensor;
  }
  for (const Json& node : Member(json, "controlRet")) function.control_returns.push_back(StringOf(node));
  return function;
}

const Json& SignatureJson(const Json& model) {
  return model.contains("signature") ? model.at("signature")
                                     : Member(Member(model, "userDefinedMetadata"), "signature");
}

std::vector<Endpoint> EndpointsOf(const Json& map) {
  std::vector<Endpoint> endpoints;
  for (const auto& [key, info] : map.items()) {
    if (info.contains("resourceId")) continue;  // A table, which the initializer supplies.
    const std::string tensor = info.contains("name") ? StringOf(info.at("name")) : key;
    endpoints.push_back({key, tensor});
  }
  return endpoints;
}

// With the types and shapes that the signature lists, which importing takes from the graph.
std::vector<Endpoint> TypedEndpointsOf(const Json& map) {
  std::vector<Endpoint> endpoints = EndpointsOf(map);
  for (Endpoint& endpoint : endpoints) {
    const Json& info = Member(map, endpoint.key);
    endpoint.dtype = TypeOf(Member(info, "dtype"));
    if (info.contains("tensorShape")) endpoint.shape = ShapeOf(info.at("tensorShape"));
  }
  return endpoints;
}

// Tables are built by a second graph. The main one refers to them by node name or, in newer files, by resource id.
void MergeInitializer(const Json& model, const Weights& weights, tf::GraphDef& graph) {
  constexpr std::string_view kPrefix = "model_initializer/";
  std::vector<tf::NodeDef> initializer = NodesOf(Member(Member(model, "modelInitializer"), "node"), weights);
  std::map<std::string, std::string> tables;
  for (const tf::NodeDef& node : initializer) {
    if (node.op.starts_with("HashTable")) tables[node.name] = node.name;
  }
  for (const Json& input : Member(SignatureJson(model), "inputs")) {
    for (const Json& output : Member(Member(model, "initializerSignature"), "outputs")) {
      if (!input.contains("resourceId") || Member(output, "resourceId") != input.at("resourceId")) continue;
      tables[std::string(NodeNameOf(StringOf(input.at("name"))))] = StringOf(output.at("name"));
    }
  }
  for (tf::NodeDef& node : graph.nodes) {
    const auto table = tables.find(node.name);
    if (table == tables.end() || (node.op != "Placeholder" && !node.op.starts_with("HashTable"))) continue;
    node = {node.name, "Identity", {absl::StrCat(kPrefix, table->second)}, {{"T", DType::kResource}}};
  }
  for (tf::NodeDef& node : initializer) {
    node.name.insert(0, kPrefix);
    for (std::string& input : node.inputs) input.insert(input.starts_with('^') ? 1 : 0, kPrefix);
    graph.nodes.push_back(std::move(node));
  }
}

void CheckHasNodes(const Json& model) {
  if (Member(Member(model, "modelTopology"), "node").empty()) {
    Unreadable("it is JSON, but not a TF.js graph model: it has no nodes under 'modelTopology'");
  }
}

tf::GraphDef GraphOf(const Json& model, const Weights& weights) {
  const Json& topology = Member(model, "modelTopology");
  tf::GraphDef graph;
  graph.nodes = NodesOf(topology.at("node"), weights);
  graph.producer_version =
      std::max(kOldestProducer, static_cast<int>(JsonInt(Member(Member(topology, "versions"), "producer"))));
  MergeInitializer(model, weights, graph);

  const auto functions = std::make_shared<std::map<std::string, tf::FunctionDef, std::less<>>>();
  for (const Json* part : {&topology, &Member(model, "modelInitializer")}) {
    for (const Json& json : Member(Member(*part, "library"), "function")) {
      functions->emplace(StringOf(Member(json.at("signature"), "name")), FunctionOf(json, weights));
    }
  }
  graph.find_function = [functions](std::string_view name) {
    const auto found = functions->find(name);
    return found == functions->end() ? nullptr : &found->second;
  };
  return graph;
}

bool IsLayersModel(const Json& model) {
  const Json& topology = Member(model, "modelTopology");
  return topology.contains("model_config") || topology.contains("class_name");
}

}  // namespace

std::unique_ptr<Graph> ImportTfJs(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  const Json model = Reading(file.path(), [&] { return ParseJson(file.contents.view()); });
  if (IsLayersModel(model)) return ImportKeras(file, options, diagnostics);
  tf::Program program;
  ModelSignature signature;
  ReadingJson(file.path(), [&] {
    CheckHasNodes(model);
    program.graph = GraphOf(model, ReadTfJsWeights(Member(model, "weightsManifest"), file.folder));
    signature = {EndpointsOf(Member(SignatureJson(model), "inputs")),
                 EndpointsOf(Member(SignatureJson(model), "outputs"))};
  });
  return NormalizeWithSignature(std::move(program), signature, options, diagnostics);
}

Interface TfJsInterface(const ModelFile& file, const ImportOptions& options) {
  return ReadingJson(file.path(), [&] {
    const Json model = ParseJson(file.contents.view());
    if (IsLayersModel(model)) return KerasInterface(file);
    CheckHasNodes(model);
    tf::Program program;
    program.graph = GraphOf(model, {});
    const ModelSignature signature = {EndpointsOf(Member(SignatureJson(model), "inputs")),
                                      TypedEndpointsOf(Member(SignatureJson(model), "outputs"))};
    Interface found = InterfaceWithSignature(std::move(program), signature, options);
    found.weight_bytes = TfJsWeightBytes(Member(model, "weightsManifest"));
    return found;
  });
}

}  // namespace tf2onnx
