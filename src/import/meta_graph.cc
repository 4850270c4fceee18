#include "import/meta_graph.h"

#include <utility>

#include "import/fields.h"
#include "import/tensor_proto.h"
#include "import/wire.h"
#include "support/error.h"

namespace tf2onnx {
namespace {

constexpr int kDeepestComposite = 16;

// A sparse or ragged tensor becomes one endpoint for each of its components.
void AddEndpoints(const std::string& key, std::string_view info, int depth, std::vector<Endpoint>& endpoints) {
  if (depth > kDeepestComposite) Unreadable("a signature is nested deeper than the limit, ", kDeepestComposite);
  if (const std::string_view name = DataField(info, fields::tensor_info::kName); !name.empty()) {
    endpoints.push_back({.key = key,
                         .tensor = std::string(name),
                         .shape = ParseShapeProto(DataField(info, fields::tensor_info::kShape)),
                         .dtype = tf::DTypeFromEnum(IntField(info, fields::tensor_info::kDType))});
  }
  if (const std::string_view sparse = DataField(info, fields::tensor_info::kSparse); !sparse.empty()) {
    for (const auto& [part, number] :
         {std::pair{"_indices", fields::sparse::kIndices}, std::pair{"_values", fields::sparse::kValues},
          std::pair{"_dense_shape", fields::sparse::kDenseShape}}) {
      endpoints.push_back({key + part, std::string(DataField(sparse, number))});
    }
  }
  int index = 0;
  for (const WireField& field : WireFields(DataField(info, fields::tensor_info::kComposite))) {
    if (field.number != fields::composite::kComponent) continue;
    AddEndpoints(absl::StrCat(key, "_", index++), field.Data(), depth + 1, endpoints);
  }
}

std::vector<Endpoint> ParseEndpoints(std::string_view signature, uint32_t number) {
  std::map<std::string, std::string_view> infos;
  for (const WireField& field : WireFields(signature)) {
    if (field.number != number) continue;
    const auto [key, info] = ParseMapEntry(field.Data());
    infos[std::string(key)] = info;
  }
  std::vector<Endpoint> endpoints;
  for (const auto& [key, info] : infos) AddEndpoints(key, info, 0, endpoints);
  return endpoints;
}

Asset ParseAsset(std::string_view message) {
  return {TensorName(DataField(DataField(message, fields::asset::kTensorInfo), fields::tensor_info::kName)),
          std::string(DataField(message, fields::asset::kFileName))};
}

// Older models keep their assets and their init op in collections.
void ReadCollections(std::map<std::string_view, std::string_view> collections, MetaGraph& meta) {
  for (const std::string_view name : {"saved_model_main_op", "legacy_init_op"}) {
    if (!meta.init_op.empty()) break;
    meta.init_op = DataField(DataField(collections[name], fields::collection::kNodes), fields::collection::kListValue);
  }
  if (!meta.assets.empty()) return;
  for (const WireField& any : WireFields(DataField(collections["saved_model_assets"], fields::collection::kAnys))) {
    meta.assets.push_back(ParseAsset(DataField(any.Data(), fields::any::kValue)));
  }
}

}  // namespace

MetaGraph ParseMetaGraph(const Bytes& message) {
  MetaGraph meta;
  std::map<std::string_view, std::string_view> collections;
  for (const WireField& field : WireFields(message.view())) {
    switch (field.number) {
      case fields::meta_graph::kInfo:
        for (const WireField& info : WireFields(field.Data())) {
          if (info.number == fields::meta_info::kTag) meta.tags.emplace(info.Data());
        }
        break;
      case fields::meta_graph::kGraph:
        meta.graph_def = message.Slice(field.Data());
        break;
      case fields::meta_graph::kObjectGraph:
        meta.object_graph = message.Slice(field.Data());
        break;
      case fields::meta_graph::kSaver:
        meta.restore_op = DataField(field.Data(), fields::saver::kRestoreOp);
        break;
      case fields::meta_graph::kAsset:
        meta.assets.push_back(ParseAsset(field.Data()));
        break;
      case fields::meta_graph::kCollection: {
        const auto [name, collection] = ParseMapEntry(field.Data());
        collections[name] = collection;
        if (name == "variables" && !collection.empty()) meta.variables = message.Slice(collection);
        break;
      }
      case fields::meta_graph::kSignature: {
        const auto [name, signature] = ParseMapEntry(field.Data());
        meta.signatures[std::string(name)] = {ParseEndpoints(signature, fields::signature::kInput),
                                              ParseEndpoints(signature, fields::signature::kOutput)};
        break;
      }
      default:
        break;
    }
  }

  // These two are listed among the signatures, but name ops.
  meta.signatures.erase("__saved_model_train_op");
  if (const auto init = meta.signatures.extract("__saved_model_init_op"); init && !init.mapped().outputs.empty()) {
    meta.init_op = NodeNameOf(init.mapped().outputs[0].tensor);
  }
  ReadCollections(std::move(collections), meta);
  return meta;
}

}  // namespace tf2onnx
