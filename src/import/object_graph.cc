#include "import/object_graph.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "import/fields.h"
#include "import/tensor_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr int kDeepestNesting = 64;

// An item of a nest of Python values.
struct Leaf {
  std::string path;  // The dictionary keys that lead to it.
  bool is_tensor = false;
  std::string name{};
  PartialShape shape{};
  bool flag = false;  // The value of a Python bool, which is what tells `training=True` from `training=False`.
};

// In the order of tf.nest.flatten, which is that of a function's arguments and results.
void Flatten(std::string_view structure, const std::string& path, int depth, std::vector<Leaf>& leaves) {
  if (depth > kDeepestNesting) Unreadable("a function's arguments are nested deeper than the limit, ", kDeepestNesting);
  for (const WireField& kind : WireFields(structure)) {
    std::vector<MapEntry> items;
    if (kind.number == fields::structure::kBool) {
      leaves.push_back({.path = path, .flag = kind.Int() != 0});
    } else if (kind.number == fields::structure::kTensorSpec) {
      leaves.push_back({path, true, std::string(DataField(kind.Data(), fields::tensor_spec::kName)),
                        ParseShapeProto(DataField(kind.Data(), fields::tensor_spec::kShape))});
    } else if (kind.number == fields::structure::kList || kind.number == fields::structure::kTuple) {
      for (const WireField& item : WireFields(kind.Data())) items.push_back({{}, item.Data()});
    } else if (kind.number == fields::structure::kNamedTuple) {
      for (const WireField& item : WireFields(kind.Data())) {
        if (item.number == fields::container::kNamedTupleItem) items.push_back(ParseMapEntry(item.Data()));
      }
    } else if (kind.number == fields::structure::kDict) {
      for (const WireField& item : WireFields(kind.Data())) items.push_back(ParseMapEntry(item.Data()));
      std::stable_sort(items.begin(), items.end(), [](const auto& a, const auto& b) { return a.key < b.key; });
    }
    for (const auto& [key, item] : items) {
      Flatten(item, absl::StrCat(path, path.empty() || key.empty() ? "" : "_", key), depth + 1, leaves);
    }
  }
}

class ObjectGraph {
 public:
  explicit ObjectGraph(std::string_view message) {
    for (const WireField& field : WireFields(message)) {
      if (field.number == fields::object_graph::kObject) objects_.push_back(field.Data());
      if (field.number == fields::object_graph::kConcreteFunction) {
        const auto [name, function] = ParseMapEntry(field.Data());
        traces_[name] = function;
      }
    }
  }

  std::string_view Object(int64_t id) const {
    if (id < 0 || id >= std::ssize(objects_)) Unreadable("it is corrupt: its object graph has no object ", id);
    return objects_[id];
  }

  // The children of an object that are functions, each with the names of its traces.
  std::map<std::string, std::vector<std::string>> Methods(int64_t id) const {
    std::map<std::string, std::vector<std::string>> methods;
    for (const WireField& child : WireFields(Object(id))) {
      if (child.number != fields::object::kChild) continue;
      const std::string name(DataField(child.Data(), fields::reference::kName));
      for (const WireField& kind : WireFields(Object(IntField(child.Data(), fields::reference::kObjectId)))) {
        if (kind.number != fields::object::kFunction && kind.number != fields::object::kBareFunction) continue;
        for (const WireField& trace : WireFields(kind.Data())) {
          if (trace.number == fields::saved_function::kConcreteName) methods[name].emplace_back(trace.Data());
        }
      }
    }
    return methods;
  }

  // The objects that a trace captured, which are its last arguments.
  Ints Captures(std::string_view trace) const {
    Ints ids;
    for (const WireField& field : WireFields(Trace(trace))) {
      if (field.number != fields::concrete_function::kBoundInput) continue;
      field.ForEachScalar(WireType::kVarint, [&](uint64_t id) { ids.push_back(static_cast<int64_t>(id)); });
    }
    return ids;
  }

  // `part` is the field for the arguments or for the results.
  std::vector<Leaf> Leaves(std::string_view trace, uint32_t part) const {
    std::vector<Leaf> leaves;
    Flatten(DataField(Trace(trace), part), "", 0, leaves);
    return leaves;
  }

 private:
  std::string_view Trace(std::string_view name) const {
    const auto found = traces_.find(name);
    if (found == traces_.end()) Unreadable("it is corrupt: its object graph has no function ", Quoted(name));
    return found->second;
  }

  std::vector<std::string_view> objects_;
  std::map<std::string_view, std::string_view> traces_;
};

// "0 ('x'[-1,3], False); 1 ('x'[-1,3], True)"
std::string DescribeTraces(const ObjectGraph& objects, const std::vector<std::string>& traces) {
  std::vector<std::string> descriptions;
  for (const std::string& trace : traces) {
    std::vector<std::string> arguments;
    for (const Leaf& leaf : objects.Leaves(trace, fields::concrete_function::kArguments)) {
      if (leaf.is_tensor) {
        arguments.push_back(Quoted(leaf.name) + (leaf.shape ? ToString(*leaf.shape) : "[*]"));
      } else {
        arguments.push_back(
            absl::StrCat(Printable(leaf.path), leaf.path.empty() ? "" : "=", leaf.flag ? "True" : "False"));
      }
    }
    descriptions.push_back(absl::StrCat(descriptions.size(), " (", absl::StrJoin(arguments, ", "), ")"));
  }
  return absl::StrJoin(descriptions, "; ");
}

std::string ChooseTrace(const ObjectGraph& objects, const ImportOptions& options, Diagnostics& diagnostics) {
  const auto methods = objects.Methods(0);
  std::vector<std::string> names;
  names.reserve(methods.size());
  for (const auto& [name, traces] : methods) names.push_back(name);
  if (names.empty()) {
    UsageError("the model has no ", options.concrete_function ? "" : "signature and no ",
               "traced function. Save it again, passing `signatures` to tf.saved_model.save");
  }
  std::string method = names.size() == 1 ? names[0] : "__call__";
  if (options.signature && (methods.contains(*options.signature) || !options.concrete_function)) {
    method = *options.signature;
  }
  if (!methods.contains(method)) {
    UsageError("the model has no signature or function called ", Quoted(method),
               ". Choose one of its functions with --signature_def: ", QuotedList(names));
  }

  const std::vector<std::string>& traces = methods.at(method);
  const int index = options.concrete_function.value_or(traces.size() == 1 ? 0 : -1);
  if (index < 0 || index >= std::ssize(traces)) {
    UsageError(options.concrete_function ? absl::StrCat("--concrete_function ", index, " is out of range")
                                         : "the model has no signature",
               ": function ", Quoted(method), " has ", Count(std::ssize(traces), "trace"),
               ". Choose one with --concrete_function: ", DescribeTraces(objects, traces));
  }
  if (!options.concrete_function) {
    diagnostics.Note(absl::StrCat("the model has no signature: using its function ", Quoted(method)));
  }
  return traces[index];
}

// Writes the nodes that tf.saved_model.save would have written for a signature.
class CallBuilder {
 public:
  CallBuilder(const ObjectGraph& objects, const MetaGraph& meta, Bundle& bundle, tf::Program& program)
      : objects_(objects), meta_(meta), bundle_(bundle), program_(program) {
    for (const tf::NodeDef& node : program.graph.nodes) names_.insert(node.name);
  }

  ModelSignature Build(const std::string& trace) {
    const tf::FunctionDef& function = Function(trace);
    const size_t capture_count = objects_.Captures(trace).size();
    if (capture_count > function.arguments.size())
      Unreadable("it is corrupt: ", Quoted(trace), " has too few arguments");

    ModelSignature signature;
    std::vector<std::string> arguments;
    const size_t input_count = function.arguments.size() - capture_count;
    const std::vector<Leaf> specs = TensorLeaves(trace, fields::concrete_function::kArguments, input_count);
    for (size_t i = 0; i < input_count; ++i) {
      const tf::ArgDef& argument = function.arguments[i];
      arguments.push_back(
          Add(argument.name, "Placeholder", {}, {{"dtype", argument.dtype}, {"shape", specs[i].shape}}));
      signature.inputs.push_back({specs[i].name, arguments.back(), TensorName(argument.name)});
    }
    const std::string call = AddCall(trace, std::move(arguments));
    const std::vector<Leaf> results = TensorLeaves(trace, fields::concrete_function::kResults, function.results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      signature.outputs.push_back({results[i].path, absl::StrCat(call, ":", i), ResultTensorName(i)});
    }
    UseGraphNamesUnlessDistinct(signature.inputs);
    UseGraphNamesUnlessDistinct(signature.outputs);

    // The model's own init and restore ops act on its own nodes, not on these.
    program_.init_ops.clear();
    while (!initializers_.empty()) {
      const std::string initializer = std::move(initializers_.back());
      initializers_.pop_back();
      program_.init_ops.push_back(AddCall(initializer, {}));
    }
    program_.restore_op = Add("restore_captures", "NoOp", restores_, {});
    return signature;
  }

 private:
  static void UseGraphNamesUnlessDistinct(std::vector<Endpoint>& endpoints) {
    std::map<std::string, int> counts;
    for (const Endpoint& endpoint : endpoints) ++counts[endpoint.key];
    for (Endpoint& endpoint : endpoints) {
      if (endpoint.key.empty() || counts[endpoint.key] > 1) endpoint.key = endpoint.graph_name;
    }
  }

  // Composite tensors, such as ragged ones, stand for several; then nothing is known about any.
  std::vector<Leaf> TensorLeaves(const std::string& trace, uint32_t part, size_t count) const {
    std::vector<Leaf> leaves = objects_.Leaves(trace, part);
    std::erase_if(leaves, [](const Leaf& leaf) { return !leaf.is_tensor; });
    return leaves.size() == count ? leaves : std::vector<Leaf>(count);
  }

  const tf::FunctionDef& Function(const std::string& name) const {
    const tf::FunctionDef* function = program_.graph.find_function(name);
    if (function == nullptr) Unreadable("it is corrupt: its library has no function ", Quoted(name));
    return *function;
  }

  std::string Add(const std::string& stem, std::string op, std::vector<std::string> inputs, Attrs attrs) {
    std::string name = stem;
    while (!names_.insert(name).second) name = absl::StrCat(stem, "_", ++last_suffix_);
    program_.graph.nodes.push_back({name, std::move(op), std::move(inputs), std::move(attrs)});
    return name;
  }

  std::string AddString(const std::string& stem, Ints dims, const std::string& text) {
    return Add(stem, "Const", {}, {{"dtype", DType::kString}, {"value", Tensor::FromStrings(std::move(dims), {text})}});
  }

  std::string AddCall(const std::string& trace, std::vector<std::string> arguments) {
    for (const int64_t id : objects_.Captures(trace)) {
      if (!captured_.contains(id)) captured_.emplace(id, AddCapture(id));
      arguments.push_back(captured_.at(id));
    }
    const auto dtypes = [](const std::vector<tf::ArgDef>& args) {
      std::vector<DType> result;
      result.reserve(args.size());
      for (const tf::ArgDef& arg : args) result.push_back(arg.dtype);
      return result;
    };
    const tf::FunctionDef& function = Function(trace);
    return Add("call", "StatefulPartitionedCall", std::move(arguments),
               {{"f", trace}, {"Tin", dtypes(function.arguments)}, {"Tout", dtypes(function.results)}});
  }

  std::string AddCapture(int64_t id) {
    for (const WireField& kind : WireFields(objects_.Object(id))) {
      if (kind.number == fields::object::kVariable) return AddVariable(id, kind.Data());
      if (kind.number == fields::object::kResource) return AddResource(id);
      if (kind.number == fields::object::kConstant) {
        return std::string(DataField(kind.Data(), fields::saved_constant::kNode));
      }
      if (kind.number == fields::object::kAsset) {
        const auto index = static_cast<size_t>(IntField(kind.Data(), fields::saved_asset::kIndex));
        if (index < meta_.assets.size()) return meta_.assets[index].tensor;
      }
    }
    Refuse("the function captures object ", id, ", which is not a variable, constant, asset or table");
  }

  std::string AddVariable(int64_t id, std::string_view variable) {
    const DType dtype = tf::DTypeFromEnum(IntField(variable, fields::saved_variable::kDType));
    const std::string stem(NodeNameOf(DataField(variable, fields::saved_variable::kName)));
    const std::string handle = Add(stem.empty() ? "Variable" : stem, "VarHandleOp", {},
                                   {{"dtype", dtype},
                                    {"shape", ParseShapeProto(DataField(variable, fields::saved_variable::kShape))},
                                    {"shared_name", absl::StrCat("captured object ", id)}});
    const std::string value =
        Add(handle + "/restore", "RestoreV2",
            {AddString(handle + "/prefix", {}, ""), AddString(handle + "/key", {1}, bundle_.KeyOfObject(id)),
             AddString(handle + "/slice", {1}, "")},
            {{"dtypes", std::vector{dtype}}});
    restores_.push_back("^" + Add(handle + "/assign", "AssignVariableOp", {handle, value}, {{"dtype", dtype}}));
    return handle;
  }

  // A table has one function that creates it, and one that fills it.
  std::string AddResource(int64_t id) {
    auto methods = objects_.Methods(id);
    const std::vector<std::string>& create = methods["_create_resource"];
    if (create.empty() || !objects_.Captures(create[0]).empty()) {
      Refuse("the function captures a resource, object ", id, ", that is not a table");
    }
    if (!methods["_initialize"].empty()) initializers_.push_back(methods["_initialize"][0]);
    return AddCall(create[0], {});
  }

  const ObjectGraph& objects_;
  const MetaGraph& meta_;
  Bundle& bundle_;
  tf::Program& program_;
  std::set<std::string> names_;
  int last_suffix_ = 0;
  std::map<int64_t, std::string> captured_;  // The tensor for each object.
  std::vector<std::string> restores_;
  std::vector<std::string> initializers_;
};

}  // namespace

std::string ResultTensorName(size_t index) {
  return index == 0 ? "Identity:0" : absl::StrCat("Identity_", index, ":0");
}

ModelSignature AddCallOfSavedFunction(const MetaGraph& meta, Bundle& bundle, const ImportOptions& options,
                                      tf::Program& program, Diagnostics& diagnostics) {
  if (meta.object_graph.size() == 0) {
    UsageError("--concrete_function needs a model saved by TensorFlow 2. Use --signature_def for this one");
  }
  const ObjectGraph objects(meta.object_graph.view());
  return CallBuilder(objects, meta, bundle, program).Build(ChooseTrace(objects, options, diagnostics));
}

}  // namespace tf2onnx
