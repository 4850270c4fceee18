#include "import/input_files.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

#include "import/scratch_file.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// One job's copies stay in memory up to this size. Further ones go to temporary files, whose pages can be released.
constexpr size_t kMostBytesInMemory = size_t{64} << 20U;
constexpr size_t kPieceBytes = size_t{1} << 20U;

std::atomic<bool>& MapsInPlace() {
  static std::atomic<bool> maps_in_place = false;
  return maps_in_place;
}

Bytes CopyInMemory(const ReadableFile& file) {
  Buffer copy(file.size());
  file.ReadAt(0, copy.As<char>());
  return std::move(copy).Share();
}

// Nothing if $TMPDIR has no room for it. The copy has no name, so no other program truncates it.
std::optional<Bytes> CopyOnDisk(const ReadableFile& file) {
  try {
    ScratchFile copy;
    Buffer buffer(kPieceBytes);
    while (copy.size() < file.size()) {
      const std::span<char> piece = buffer.As<char>().first(std::min(kPieceBytes, file.size() - copy.size()));
      file.ReadAt(copy.size(), piece);
      copy.Append({piece.data(), piece.size()});
    }
    return copy.Map();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnwritable) throw;
    return std::nullopt;
  }
}

// Which file a path leads to, and its last change. Unlike the modification time, ctime cannot be set back.
auto StampOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) status = {};
  return std::tuple(status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace

struct OpenedFile {
  explicit OpenedFile(const std::string& name)
      : path(name),
        stamp(StampOf(name)),
        change_message(absl::StrCat("cannot read ", Quoted(name),
                                    ": it changed while it was being read. Try again once it has been written")) {}

  bool HasChanged() const { return StampOf(path) != stamp; }

  std::string path;
  decltype(StampOf("")) stamp;
  std::string change_message;
  std::atomic<bool> has_lost_pages = false;
};

namespace {

// A file that is mapped in place, as the signal handlers find it.
class GuardedMapping {
 public:
  GuardedMapping(Bytes bytes, std::shared_ptr<OpenedFile> file) : bytes_(std::move(bytes)), file_(std::move(file)) {
    const std::scoped_lock lock(mutex);
    All().insert(this);
  }
  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;
  ~GuardedMapping() {
    const std::scoped_lock lock(mutex);
    All().erase(this);
  }

  static const char* ChangeMessage() {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) return nullptr;
    for (const GuardedMapping* mapping : All()) {
      if (mapping->file_->HasChanged()) return mapping->file_->change_message.c_str();
    }
    return nullptr;
  }

  // Locking is safe here: the fault comes from reading a mapping, which no holder of the lock does.
  static bool ReplaceWithZeros(const char* address) {
    const std::scoped_lock lock(mutex);
    for (const GuardedMapping* mapping : All()) {
      const Bytes& bytes = mapping->bytes_;
      if (address < bytes.data() || address >= bytes.data() + bytes.size()) continue;
      mapping->file_->has_lost_pages = true;
      constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
      return mmap(const_cast<char*>(bytes.data()), bytes.size(), PROT_READ, kFlags, -1, 0) != MAP_FAILED;
    }
    return false;
  }

 private:
  // Never destroyed, since mappings may outlive main.
  static std::set<const GuardedMapping*>& All() {
    static auto* const all = new std::set<const GuardedMapping*>;
    return *all;
  }

  static inline std::mutex mutex;

  Bytes bytes_;
  std::shared_ptr<OpenedFile> file_;
};

}  // namespace

Bytes InputFiles::Map(const std::string& path) {
  if (before_opening_) before_opening_(path);
  // Stamped first, so that no change falls between the two.
  const auto opened = std::make_shared<OpenedFile>(path);
  const ReadableFile file(path);
  const std::shared_ptr<OpenedFile>& record = files_.try_emplace(path, opened).first->second;
  if (MapsInPlace()) {
    const Bytes bytes = file.Map();
    return {std::make_shared<GuardedMapping>(bytes, record), bytes.view(), bytes.is_mapped()};
  }
  if (bytes_in_memory_ + file.size() > kMostBytesInMemory) {
    if (std::optional<Bytes> copy = CopyOnDisk(file)) return *std::move(copy);
  }
  bytes_in_memory_ += file.size();
  return CopyInMemory(file);
}

std::vector<std::string> InputFiles::paths() const {
  std::vector<std::string> paths;
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

void InputFiles::CheckUnchanged() const {
  for (const auto& [path, file] : files_) {
    if (file->HasChanged()) Unreadable(file->change_message);
    if (file->has_lost_pages) Unreadable("cannot read ", Quoted(path), ": its disk or server failed to deliver it");
  }
}

Bytes SampleOfFile(const std::string& path) {
  constexpr size_t kLastBytes = 64;
  const ReadableFile file(path);
  if (MapsInPlace() || file.size() <= kPieceBytes + kLastBytes) return InputFiles().Map(path);
  Buffer sample(kPieceBytes + kLastBytes);
  file.ReadAt(0, sample.As<char>().first(kPieceBytes));
  file.ReadAt(file.size() - kLastBytes, sample.As<char>().last(kLastBytes));
  return std::move(sample).Share();
}

void MapInputsInPlace() { MapsInPlace() = true; }

bool ReplaceLostPages(const void* address) {
  return GuardedMapping::ReplaceWithZeros(static_cast<const char*>(address));
}

const char* ChangedInputMessage() { return GuardedMapping::ChangeMessage(); }

}  // namespace tf2onnx
