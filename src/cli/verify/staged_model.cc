#include "cli/verify/staged_model.h"

#include <fstream>
#include <span>

#include "export/model_encoder.h"
#include "export/output_file.h"
#include "import/wire.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

// ModelProto.graph, GraphProto.initializer and TensorProto.external_data.
constexpr std::array<uint32_t, 3> kWayToLocations = {7, 5, 13};

// These messages have only integers and delimited fields.
Message WithLocation(std::string_view message, std::span<const uint32_t> way, const std::string& file) {
  Message copy;
  for (const WireField& field : WireFields(message)) {
    const auto number = static_cast<int>(field.number);
    if (field.type == WireType::kVarint) {
      copy.Int(number, field.Int());
    } else if (field.number == way[0] && way.size() > 1) {
      copy.Child(number, WithLocation(field.Data(), way.subspan(1), file));
    } else if (field.number == way[0] && ParseMapEntry(field.Data()).key == "location") {
      copy.String(number, EncodedLocation(file));
    } else {
      copy.String(number, field.Data());
    }
  }
  return copy;
}

}  // namespace

LoadableModel::LoadableModel(const StagedModel& staged)
    : path_(staged.model->is_device() ? staged.model->destination().string() : staged.model->temporary_path()) {
  if (!staged.data) return;
  const fs::path data = staged.data->temporary_path();
  const Message model = WithLocation(Bytes::MapFile(path_).view(), kWayToLocations, data.filename());
  try {
    path_ = copy_.emplace(UniqueTemporaryPath(data.parent_path())).path();
  } catch (const std::system_error& failure) {
    FailToWrite(data.parent_path(), failure.code().value());
  }
  if (!(std::ofstream(path_, std::ios::binary) << model.bytes() << std::flush)) FailToWrite(path_, errno);
}

}  // namespace tf2onnx::cli
