#include "export/temporary_file.h"

#include <absl/strings/str_format.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <memory>
#include <random>
#include <span>
#include <system_error>
#include <utility>

#include "import/checksum.h"

namespace tf2onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".tf2onnx-";
constexpr std::string_view kSuffix = ".tmp";

// The paths of the files that exist now, in a form that a signal handler may read. Any beyond these are left for
// RemoveAbandonedFiles.
std::span<std::atomic<const char*>> OwnPaths() {
  static std::array<std::atomic<const char*>, 64> paths{};
  return paths;
}

void ReplaceOwnPath(const char* before, const char* after) {
  for (std::atomic<const char*>& slot : OwnPaths()) {
    const char* expected = before;
    if (slot.compare_exchange_strong(expected, after)) return;
  }
}

bool IsStillAt(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

void RemoveIfAbandoned(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_SH | LOCK_NB) == 0 && IsStillAt(descriptor, path)) unlink(path.c_str());
  close(descriptor);
}

}  // namespace

TemporaryFile::TemporaryFile(std::string path) : path_(std::move(path)) {
  while (true) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
    // On a file system without locks this fails, and so does every attempt to take the file for abandoned.
    const bool was_interrupted = flock(descriptor_, LOCK_EX) != 0 && errno == EINTR;
    // Whoever had the lock before may have removed the file.
    if (!was_interrupted && IsStillAt(descriptor_, path_)) break;
    close(descriptor_);
  }
  ReplaceOwnPath(nullptr, path_.c_str());
}

TemporaryFile::~TemporaryFile() {
  unlink(path_.c_str());
  ReplaceOwnPath(path_.c_str(), nullptr);
  close(descriptor_);
}

std::string UniqueTemporaryPath(const fs::path& folder) {
  // Process ids repeat among containers and machines that share a folder.
  std::random_device random;
  return folder / absl::StrFormat("%s%08x%08x%s", kPrefix, random(), random(), kSuffix);
}

std::string LockPathOf(const fs::path& file) {
  return file.parent_path() / absl::StrFormat("%slock-%08x%s", kPrefix, Crc32c(file.filename().native()), kSuffix);
}

void RemoveAbandonedFiles(const fs::path& folder) {
  // Several times as fast as std::filesystem in a crowded folder.
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(folder.c_str()), closedir);
  if (!entries) return;
  while (const dirent* entry = readdir(entries.get())) {
    const std::string_view name = entry->d_name;
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) RemoveIfAbandoned(folder / name);
  }
}

void RemoveOwnTemporaryFiles() {
  for (const std::atomic<const char*>& slot : OwnPaths()) {
    if (const char* path = slot.load()) unlink(path);
  }
}

}  // namespace tf2onnx
