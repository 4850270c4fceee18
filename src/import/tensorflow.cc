#include "import/tensorflow.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "import/bundle.h"
#include "import/default_saver.h"
#include "import/fields.h"
#include "import/graph_proto.h"
#include "import/meta_graph.h"
#include "import/object_graph.h"
#include "import/signature.h"
#include "import/text_proto.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// Tags match as an exact set. A TF1 Hub module has none on its graph for inference.
MetaGraph ChooseMetaGraph(const Bytes& saved_model, const ImportOptions& options, Diagnostics& diagnostics) {
  const std::string typed = options.tags.value_or("serve");
  const std::set<std::string> wanted = absl::StrSplit(typed, ',', absl::SkipEmpty());
  MetaGraph last;
  std::optional<MetaGraph> untagged;
  std::vector<std::string> tag_sets;
  for (const WireField& field : WireFields(saved_model.view())) {
    if (field.number != fields::saved_model::kMetaGraph) continue;
    last = ParseMetaGraph(saved_model.Slice(field.Data()));
    if (last.tags == wanted) return last;
    if (last.tags.empty() && !untagged) untagged = last;
    tag_sets.push_back(absl::StrJoin(last.tags, ","));
  }
  if (tag_sets.empty()) Unreadable("it holds no graph: it is truncated, or is not a SavedModel");
  if (!options.tags && untagged) {
    if (tag_sets.size() > 1) diagnostics.Note("using the graph without tags");
    return *untagged;
  }
  if (options.tags || tag_sets.size() > 1) {
    UsageError("the model has no graph with exactly the tags ", Quoted(typed),
               ". Choose one with --tag: ", QuotedList(tag_sets));
  }
  diagnostics.Note(absl::StrCat("using the model's only graph, tagged ", Quoted(tag_sets[0])));
  return last;
}

ModelSignature ChooseSignature(const MetaGraph& meta, const ImportOptions& options, Diagnostics& diagnostics) {
  std::vector<std::string> names;
  for (const auto& [name, signature] : meta.signatures) names.push_back(name);
  const bool is_hub_module = !meta.signatures.contains("serving_default") && meta.signatures.contains("default");
  const std::string usual = is_hub_module ? "default" : "serving_default";
  const std::string name = options.signature.value_or(names.size() == 1 ? names[0] : usual);
  if (const auto found = meta.signatures.find(name); found != meta.signatures.end()) {
    if (found->second.outputs.empty() && options.outputs.empty()) Refuse("signature ", Quoted(name), " has no outputs");
    if (!options.signature && names.size() > 1) {
      diagnostics.Note(absl::StrCat("using signature ", Quoted(name), ", of ", QuotedList(names)));
    }
    return found->second;
  }
  // A TF1 graph can be cut by tensor names alone.
  if (!options.signature && meta.object_graph.size() == 0 && (names.empty() || !options.outputs.empty())) return {};
  UsageError("the model has no signature ", Quoted(name),
             names.empty() ? ", nor any other" : ". Choose one with --signature_def: ", QuotedList(names));
}

// A placeholder knows its own shape, and a signature without one reads as a scalar.
void KeepShapesOfInnerTensors(const tf::GraphDef& graph, ModelSignature& signature) {
  std::set<std::string_view> placeholders;
  for (const tf::NodeDef& node : graph.nodes) {
    if (node.op.starts_with("Placeholder")) placeholders.insert(node.name);
  }
  for (Endpoint& input : signature.inputs) {
    if (placeholders.contains(NodeNameOf(input.tensor)) || input.shape == Ints{}) input.shape.reset();
  }
}

// A TF2 signature is one call. TensorFlow shows users, and tf2onnx, the names inside the called function.
void NameAsInsideFunction(const tf::GraphDef& graph, ModelSignature& signature) {
  if (signature.outputs.empty()) return;
  const auto call = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const tf::NodeDef& node) {
    return node.name == NodeNameOf(signature.outputs[0].tensor) && node.op.ends_with("PartitionedCall");
  });
  const tf::FunctionDef* function =
      call == graph.nodes.end() ? nullptr : graph.find_function(call->attrs.String("f", ""));
  if (function == nullptr) return;

  absl::flat_hash_map<std::string, std::string> names;
  for (size_t i = 0; i < std::min(call->inputs.size(), function->arguments.size()); ++i) {
    names[TensorName(call->inputs[i])] = TensorName(function->arguments[i].name);
  }
  for (size_t i = 0; i < function->results.size(); ++i) names[absl::StrCat(call->name, ":", i)] = ResultTensorName(i);
  for (Endpoint& input : signature.inputs) input.graph_name = names[TensorName(input.tensor)];
  for (Endpoint& output : signature.outputs) output.graph_name = names[TensorName(output.tensor)];
}

tf::GraphDef ReadGraph(const Bytes& message, const ModelFile& file, const ImportOptions& options) {
  const ShapeHints in_functions = options.inputs.empty() ? ShapeHints::kSkip : ShapeHints::kKeep;
  return Reading(file.path(), [&] { return ParseGraphDef(message, file.path(), in_functions); });
}

tf::Program ProgramOf(const MetaGraph& meta, const ModelFile& file, const ImportOptions& options, Bundle& bundle) {
  if (options.verify_checksums) bundle.StartEarlyChecksums(options.jobs);
  tf::Program program;
  program.graph = ReadGraph(meta.graph_def, file, options);
  program.restore_op = meta.restore_op;
  program.read_checkpoint = [&bundle](const std::string& key, const std::string& slice) {
    return bundle.Read(key, slice);
  };
  if (!meta.init_op.empty()) program.init_ops = {meta.init_op};
  for (const Asset& asset : meta.assets) program.assets[asset.tensor] = asset.file_name;
  program.read_asset = [assets = file.folder.Subfolder("assets")](const std::string& name) {
    return assets.Read(name);
  };
  return program;
}

std::function<void()> StartChecksums(Bundle bundle, const ImportOptions& options) {
  if (!options.verify_checksums) return {};
  const int spare_threads = std::max(1, ThreadCount(options.jobs) - 1);
  const auto verify = [bundle = std::make_shared<Bundle>(std::move(bundle)), spare_threads] {
    bundle->VerifyChecksums(spare_threads);
  };
  return [verdict = InBackground(options.jobs, verify).share()] { verdict.get(); };
}

// A model as its files give it, before the user's flags choose a part.
struct LoadedModel {
  tf::Program program;
  ModelSignature signature{};
};

LoadedModel LoadGraphDef(const ModelFile& file, const ImportOptions& options) {
  LoadedModel model;
  model.program.graph = ReadGraph(AsBinaryProto(file.contents, "GraphDef", file.path()), file, options);
  return model;
}

LoadedModel LoadSavedModel(const ModelFile& file, const ImportOptions& options, Bundle& bundle,
                           Diagnostics& diagnostics) {
  const Bytes message = AsBinaryProto(file.contents, "SavedModel", file.path());
  const MetaGraph meta = Reading(file.path(), [&] { return ChooseMetaGraph(message, options, diagnostics); });
  tf::Program program = ProgramOf(meta, file, options, bundle);

  const bool is_tf2 = meta.object_graph.size() > 0;
  if (!is_tf2 && program.restore_op.empty()) {
    program.restore_op = Reading(file.path(), [&] { return AddDefaultSaver(meta.variables.view(), program.graph); });
  }
  ModelSignature signature;
  if (options.concrete_function || (is_tf2 && meta.signatures.empty())) {
    signature =
        Reading(file.path(), [&] { return AddCallOfSavedFunction(meta, bundle, options, program, diagnostics); });
  } else {
    signature = ChooseSignature(meta, options, diagnostics);
    KeepShapesOfInnerTensors(program.graph, signature);
    if (is_tf2) NameAsInsideFunction(program.graph, signature);
  }
  return {std::move(program), std::move(signature)};
}

LoadedModel LoadCheckpoint(const ModelFile& file, const ImportOptions& options, Bundle& bundle) {
  const Bytes message = AsBinaryProto(file.contents, "MetaGraphDef", file.path());
  const MetaGraph meta = Reading(file.path(), [&] { return ParseMetaGraph(message); });
  tf::Program program = ProgramOf(meta, file, options, bundle);
  // tf.train.export_meta_graph does not record the Saver unless it is given one, but the graph still holds its nodes.
  for (const tf::NodeDef& node : program.graph.nodes) {
    if (program.restore_op.empty() && node.name == "save/restore_all") program.restore_op = node.name;
  }
  return {std::move(program)};
}

// The program reads its variables from `bundle`.
LoadedModel Load(const ModelFile& file, const ImportOptions& options, Bundle& bundle, Diagnostics& diagnostics) {
  if (file.format == ModelFormat::kSavedModel) return LoadSavedModel(file, options, bundle, diagnostics);
  if (file.format == ModelFormat::kCheckpoint) return LoadCheckpoint(file, options, bundle);
  return LoadGraphDef(file, options);
}

Bundle BundleOf(const ModelFile& file) {
  if (file.format == ModelFormat::kSavedModel) return {file.folder.Subfolder("variables"), "variables"};
  return {file.folder, file.checkpoint_prefix};
}

}  // namespace

ImportedModel ImportTensorFlow(const ModelFile& file, const ImportOptions& options, Diagnostics& diagnostics) {
  Bundle bundle = BundleOf(file);
  auto [program, signature] = Load(file, options, bundle, diagnostics);
  ImportedModel model = {NormalizeWithSignature(std::move(program), signature, options, diagnostics), file.format};
  if (file.format != ModelFormat::kGraphDef) model.await_checksums = StartChecksums(std::move(bundle), options);
  return model;
}

Interface TensorFlowInterface(const ModelFile& file, const ImportOptions& options) {
  Diagnostics repeated_on_import;
  Bundle bundle = BundleOf(file);
  auto [program, signature] = Load(file, options, bundle, repeated_on_import);
  return InterfaceWithSignature(std::move(program), signature, options);
}

}  // namespace tf2onnx
