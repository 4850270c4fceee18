#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tf2onnx {

// A file that appears under its name only once it is complete. Until then it is a temporary file in the same folder,
// which an error or an interrupt removes. Failures are kUnwritable errors.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Fails at once if the disk has no room for `size` bytes, where the file system can tell.
  void Reserve(uint64_t size) const;
  // Threads may write different ranges at the same time.
  void WriteAt(uint64_t offset, std::string_view bytes) const;
  // Some file systems report a full disk only here, so close all files before publishing any.
  void Close();
  void Publish();

 private:
  [[noreturn]] void FailWith(int error) const;

  std::string path_;
  std::string destination_;  // Where `path_` leads, if it is a symbolic link.
  std::string temporary_;    // Empty for a device, which is written in place.
  int descriptor_ = -1;
};

}  // namespace tf2onnx
