#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "support/bytes.h"

// Reading and writing open files. A failure leaves its cause in errno, for the caller to put into its own error.

namespace tf2onnx {

// The first `size` bytes of the file, which stay valid after it is closed.
std::optional<Bytes> MapDescriptor(int descriptor, size_t size);
[[nodiscard]] bool WriteAllAt(int descriptor, uint64_t offset, std::string_view bytes);
// Whether `ulimit -f` lets the file grow to `size`. Trying it would raise SIGXFSZ, which ends a program by default.
bool IsWithinSizeLimit(int descriptor, uint64_t size);

// A regular file. Unlike the functions above, it throws unreadable-model errors, which name the path.
class ReadableFile {
 public:
  explicit ReadableFile(std::string path);
  ReadableFile(const ReadableFile&) = delete;
  ReadableFile& operator=(const ReadableFile&) = delete;
  ~ReadableFile();

  // When it was opened.
  size_t size() const { return size_; }
  Bytes Map() const;
  // What has been cut from the file since reads as zeros.
  void ReadAt(uint64_t offset, std::span<char> bytes) const;

 private:
  [[noreturn]] void FailToRead() const;

  std::string path_;
  int descriptor_;
  size_t size_ = 0;
};

}  // namespace tf2onnx
