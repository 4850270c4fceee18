#include "support/shared_library.h"

#include <dlfcn.h>

namespace tf2onnx {

SharedLibrary::SharedLibrary(const std::vector<std::string>& candidates) {
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY);
    if (handle_ != nullptr) return;
    const char* cause = dlerror();
    if (failure_.empty() && cause != nullptr) failure_ = cause;
  }
}

void* SharedLibrary::Find(const char* symbol) const { return handle_ == nullptr ? nullptr : dlsym(handle_, symbol); }

void* SharedLibrary::Require(const char* symbol, ErrorKind kind, std::string_view purpose) const {
  if (handle_ == nullptr) Fail(kind, purpose, ", which could not be loaded: ", failure_);
  void* address = Find(symbol);
  if (address == nullptr) Fail(kind, purpose, ", but the one that was loaded lacks ", symbol);
  return address;
}

}  // namespace tf2onnx
