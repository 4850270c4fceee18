#include "support/descriptor.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {

std::optional<Bytes> MapDescriptor(int descriptor, size_t size) {
  if (size == 0) return Bytes();
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) return std::nullopt;
  const std::shared_ptr<void> mapping(address, [size](void* start) { munmap(start, size); });
  return Bytes(mapping, {static_cast<const char*>(address), size}, /*is_mapped=*/true);
}

bool WriteAllAt(int descriptor, uint64_t offset, std::string_view bytes) {
  if (!IsWithinSizeLimit(descriptor, offset + bytes.size())) {
    errno = EFBIG;
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written == 0) errno = ENOSPC;
    if (written <= 0) return false;
    offset += written;
    bytes.remove_prefix(written);
  }
  return true;
}

bool IsWithinSizeLimit(int descriptor, uint64_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  struct stat status{};
  return fstat(descriptor, &status) == 0 && !S_ISREG(status.st_mode);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
ReadableFile::ReadableFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) FailToRead();
  absl::Cleanup close_on_failure = [this] { close(descriptor_); };
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) FailToRead();
  if (!S_ISREG(status.st_mode)) Unreadable("cannot read ", Quoted(path_), ": it is not a regular file");
  size_ = static_cast<size_t>(status.st_size);
  std::move(close_on_failure).Cancel();
}

ReadableFile::~ReadableFile() { close(descriptor_); }

Bytes ReadableFile::Map() const {
  const std::optional<Bytes> contents = MapDescriptor(descriptor_, size_);
  if (!contents) FailToRead();
  return *contents;
}

void ReadableFile::ReadAt(uint64_t offset, std::span<char> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) FailToRead();
    if (count == 0) break;
    offset += count;
    bytes = bytes.subspan(count);
  }
  std::ranges::fill(bytes, '\0');
}

void ReadableFile::FailToRead() const {
  const std::string reason = std::generic_category().message(errno);
  Unreadable("cannot read ", Quoted(path_), ": ", reason);
}

}  // namespace tf2onnx
