#include "support/libarchive.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace tf2onnx {

void* FindInLibarchive(const char* symbol) {
  static const SharedLibrary library({TF2ONNX_LIBRARY_CANDIDATES});
  return library.Require(symbol, ErrorKind::kUnreadable, "archives need libarchive");
}

}  // namespace tf2onnx
