#pragma once

#include <filesystem>
#include <string>

// Hidden files called .tf2onnx-*.tmp. The destructor removes one, and so do the command's signal handlers. Nothing runs
// after SIGKILL or a power cut, so the owner holds a lock on the file, and whoever next calls RemoveAbandonedFiles on
// its folder removes those that nobody has locked.

namespace tf2onnx {

class TemporaryFile {
 public:
  // Creates the file. If another TemporaryFile has this path, waits until it is gone, so that a name that two programs
  // agree on serves as a mutex. Throws std::system_error.
  explicit TemporaryFile(std::string path);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }

 private:
  std::string path_;
  int descriptor_ = -1;
};

// A path for a TemporaryFile that nobody else uses.
std::string UniqueTemporaryPath(const std::filesystem::path& folder);
// The one on which all programs that replace `file` agree.
std::string LockPathOf(const std::filesystem::path& file);

void RemoveAbandonedFiles(const std::filesystem::path& folder);
// For a signal handler that ends the program.
void RemoveOwnTemporaryFiles();

}  // namespace tf2onnx
