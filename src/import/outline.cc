#include "import/outline.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "import/fields.h"
#include "import/graph_interface.h"
#include "import/graph_proto.h"
#include "import/input_files.h"
#include "import/keras/importer.h"
#include "import/locate.h"
#include "import/meta_graph.h"
#include "import/tensorflow.h"
#include "import/text_proto.h"
#include "import/tfjs.h"
#include "import/tflite/importer.h"
#include "import/wire.h"

namespace tf2onnx {
namespace {

std::vector<EntryPoint> SignaturesOf(const MetaGraph& meta, const std::string& path) {
  const std::string tags = absl::StrJoin(meta.tags, ",");
  if (meta.signatures.empty()) return {{tags}};
  std::vector<EntryPoint> found;
  for (const auto& [name, signature] : meta.signatures) found.push_back({tags, name});
  if (found.size() == 1) return found;
  try {
    const tf::GraphDef graph = ParseGraphDef(meta.graph_def, path);
    for (auto later = found.begin(); later != found.end(); ++later) {
      const auto first = std::find_if(found.begin(), later, [&](const EntryPoint& earlier) {
        return !earlier.same_as &&
               AreIdentical(graph, meta.signatures.at(*earlier.signature), meta.signatures.at(*later->signature));
      });
      if (first != later) later->same_as = first->signature;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): importing reports it, for the signatures that it concerns.
  }
  return found;
}

std::vector<EntryPoint> SavedModelEntryPoints(const ModelFile& file) {
  const Bytes message = AsBinaryProto(file.contents, "SavedModel", file.path());
  std::vector<EntryPoint> entry_points;
  for (const WireField& field : WireFields(message.view())) {
    if (field.number != fields::saved_model::kMetaGraph) continue;
    const MetaGraph meta = ParseMetaGraph(message.Slice(field.Data()));
    for (EntryPoint& entry_point : SignaturesOf(meta, file.path())) entry_points.push_back(std::move(entry_point));
  }
  return entry_points;
}

Outline OutlineOf(const ModelFile& file) {
  Outline outline{file.format, {}};
  if (file.format == ModelFormat::kSavedModel) {
    outline.entry_points = Reading(file.path(), [&] { return SavedModelEntryPoints(file); });
  }
  if (file.format == ModelFormat::kTfLite) {
    outline.entry_points = TfLiteSignatures(file);
    outline.tflite_op_counts = TfLiteOperatorCounts(file);
  }
  if (outline.entry_points.empty()) outline.entry_points.emplace_back();
  return outline;
}

}  // namespace

Outline ReadOutline(const std::string& path, ModelFormat format) {
  Diagnostics repeated_on_import;
  const auto inputs = std::make_shared<InputFiles>();
  return inputs->Checked([&] { return OutlineOf(LocateModel(path, format, inputs, repeated_on_import)); });
}

Interface ReadInterface(const ImportOptions& options) {
  Diagnostics repeated_on_import;
  const auto inputs = std::make_shared<InputFiles>();
  return inputs->Checked([&] {
    const ModelFile file = LocateModel(options.path, options.format, inputs, repeated_on_import);
    if (file.format == ModelFormat::kTfLite) return TfLiteInterface(file, options);
    if (file.format == ModelFormat::kTfJs) return TfJsInterface(file, options);
    if (file.format == ModelFormat::kKeras) return KerasInterface(file);
    return TensorFlowInterface(file, options);
  });
}

std::string_view NameOf(ModelFormat format) {
  switch (format) {
    case ModelFormat::kSavedModel:
      return "saved-model";
    case ModelFormat::kGraphDef:
      return "graphdef";
    case ModelFormat::kCheckpoint:
      return "checkpoint";
    case ModelFormat::kTfLite:
      return "tflite";
    case ModelFormat::kTfJs:
      return "tfjs";
    case ModelFormat::kKeras:
      return "keras";
    case ModelFormat::kDetect:
      break;
  }
  return "unknown";
}

}  // namespace tf2onnx
