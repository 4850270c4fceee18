#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/bytes.h"

// Another program can change a file while it is being read. That is noticed afterwards, and whatever was computed from
// it is thrown away:
//
//   InputFiles inputs;
//   const Json json = inputs.Checked([&] { return ParseJson(inputs.Map(path).view()); });
//
// Reading a mapped page that its file has lost raises SIGBUS, and the library may not handle signals. So files are
// copied, unless the program has called MapInputsInPlace.

namespace tf2onnx {

struct OpenedFile;

// Opens the files of one job, and remembers them.
class InputFiles {
 public:
  // `before_opening` may throw, to forbid a file.
  explicit InputFiles(std::function<void(const std::string& path)> before_opening = {})
      : before_opening_(std::move(before_opening)) {}

  // As Bytes::MapFile, except that the result stays readable if the file is truncated.
  Bytes Map(const std::string& path);
  // Sorted, and spelled as they were opened.
  std::vector<std::string> paths() const;

  // Throws an unreadable-model error if a file was rewritten, replaced, truncated or removed since it was opened.
  void CheckUnchanged() const;
  // Runs `read`, and then that check. A change also takes the place of an error, which it may have caused.
  template <typename Read>
  auto Checked(const Read& read) const {
    try {
      auto result = read();
      CheckUnchanged();
      return result;
    } catch (...) {
      CheckUnchanged();
      throw;
    }
  }

 private:
  std::function<void(const std::string&)> before_opening_;
  std::map<std::string, std::shared_ptr<OpenedFile>> files_;
  size_t bytes_in_memory_ = 0;
};

// Part of a file, or all if that costs no more: at least its first megabyte, followed by its last bytes.
Bytes SampleOfFile(const std::string& path);

// Saves the copies, for a program whose handler of SIGBUS calls ReplaceLostPages.
void MapInputsInPlace();
// If `address` lies in an input, puts zeros in place of that mapping, so that the reader carries on until the change is
// reported.
bool ReplaceLostPages(const void* address);

// For the handler of a crash, which a file can cause by changing after its structure was checked. The error message for
// a mapped file that has changed, or null. Allocates nothing.
const char* ChangedInputMessage();

}  // namespace tf2onnx
