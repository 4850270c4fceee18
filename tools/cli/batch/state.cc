#include "state.h"

#include <absl/strings/str_format.h>

#include "../output.h"
#include "../report.h"
#include "import/checksum.h"
#include "import/folder.h"

namespace tf2onnx::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kStateVersion = 1;

// By content, because a fresh checkout or a restored CI cache changes every file's time.
std::string Fingerprint(const fs::path& path) {
  const Bytes contents = Bytes::MapFile(path);
  return absl::StrFormat("%d:%08x", contents.size(), Crc32cOfEach({contents}, 1)[0]);
}

// FNV-1a, which unlike std::hash is the same in every release.
std::string RecordName(std::string_view output) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : output) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return absl::StrFormat("%016x", hash);
}

}  // namespace

JobState::JobState(const Job& job, const fs::path& output_folder)
    : target_folder_((output_folder / job.output).parent_path()),
      record_(output_folder / ".tf2onnx-cpp" / (RecordName(job.output) + ".json")),
      work_folder_(fs::path(record_).replace_extension(".work")) {
  static const std::string converter = absl::StrCat(TF2ONNX_VERSION, " ", Fingerprint("/proc/self/exe"));
  Json files = Json::array();
  for (const fs::path& file : FilesOfModel(job.model))
    files.push_back({Printable(file.filename().string()), Fingerprint(file)});
  sources_ = {{"converter", converter}, {"arguments", job.arguments}, {"files", files}};
}

// A record that is missing, damaged or from a later release only costs a conversion.
Json JobState::Saved() const {
  if (!fs::exists(record_)) return {};
  const Bytes text = Bytes::MapFile(record_);
  Json saved = Json::parse(text.view(), nullptr, false);
  return Member(saved, "version") == kStateVersion && Member(saved, "outputs").is_object() ? saved : Json();
}

std::optional<Json> JobState::EarlierReport() const {
  const Json saved = Saved();
  if (Member(saved, "sources") != sources_) return std::nullopt;
  for (const auto& [name, size] : saved["outputs"].items()) {
    std::error_code missing;
    if (size != fs::file_size(target_folder_ / BaseName(name), missing)) return std::nullopt;
  }
  return Member(saved, "report");
}

fs::path JobState::PrepareWorkFolder() const {
  fs::remove_all(work_folder_);
  fs::create_directories(work_folder_);
  return work_folder_;
}

void JobState::Publish(Json& report) const {
  fs::remove(record_);
  fs::create_directories(target_folder_);
  Json outputs = Json::object();
  // The model is listed first, and must appear after its external data.
  for (size_t i = report["files"].size(); i-- > 0;) {
    Json& file = report["files"][i];
    const fs::path name = fs::path(file.get<std::string>()).filename();
    fs::rename(work_folder_ / name, target_folder_ / name);
    outputs[name.string()] = fs::file_size(target_folder_ / name);
    file = (target_folder_ / name).string();
  }
  WriteTextFile(
      record_, JsonText({{"version", kStateVersion}, {"sources", sources_}, {"outputs", outputs}, {"report", report}}));
}

}  // namespace tf2onnx::cli
