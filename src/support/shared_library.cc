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

}  // namespace tf2onnx
