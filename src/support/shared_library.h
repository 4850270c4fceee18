#pragma once

#include <string>
#include <vector>

namespace tf2onnx {

// A library that is loaded only when a model needs it, because linking it would slow every start.
class SharedLibrary {
 public:
  // Loads the first of `candidates` that it can: sonames, which the program's run path resolves, or paths.
  explicit SharedLibrary(const std::vector<std::string>& candidates);

  // Null if the library or the symbol is missing.
  void* Find(const char* symbol) const;
  // Why no candidate loaded.
  const std::string& failure() const { return failure_; }

 private:
  void* handle_ = nullptr;  // Never closed, as such libraries register exit handlers.
  std::string failure_;
};

}  // namespace tf2onnx
