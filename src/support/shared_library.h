#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace tf2onnx {

// A library that is loaded only when a model needs it, because linking it would slow every start.
class SharedLibrary {
 public:
  // Loads the first of `candidates` that it can: sonames, which the program's run path resolves, or paths.
  explicit SharedLibrary(const std::vector<std::string>& candidates);

  // Null if the library or the symbol is missing.
  void* Find(const char* symbol) const;
  // For a library that the model cannot do without. `purpose` starts the message, as in "archives need libarchive".
  void* Require(const char* symbol, ErrorKind kind, std::string_view purpose) const;
  // Why no candidate loaded.
  const std::string& failure() const { return failure_; }

 private:
  void* handle_ = nullptr;  // Never closed, as such libraries register exit handlers.
  std::string failure_;
};

}  // namespace tf2onnx
