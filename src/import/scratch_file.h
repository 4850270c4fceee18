#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/bytes.h"

namespace tf2onnx {

// A file in $TMPDIR for unpacked or copied data. It has no name, so nothing is left behind, however the program ends.
class ScratchFile {
 public:
  ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  size_t size() const { return size_; }
  void Append(std::string_view data);
  // The result outlives this object.
  Bytes Map() const;

 private:
  [[noreturn]] void FailToWrite() const;

  std::string folder_;
  int descriptor_ = -1;
  size_t size_ = 0;
};

}  // namespace tf2onnx
