#include "support/libarchive.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace tf2onnx {

void* FindInLibarchive(const char* symbol) {
  static const SharedLibrary library({"libarchive.so.13", TF2ONNX_LIBARCHIVE_PATH});
  void* address = library.Find(symbol);
  if (address == nullptr) Unreadable("archives need libarchive, which could not be loaded: ", library.failure());
  return address;
}

}  // namespace tf2onnx
