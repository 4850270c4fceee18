#include "support/utf8proc.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace tf2onnx {

void* FindInUtf8proc(const char* symbol) {
  static const SharedLibrary library({TF2ONNX_LIBRARY_CANDIDATES});
  return library.Require(symbol, ErrorKind::kUnsupported, "Unicode's tables need utf8proc");
}

}  // namespace tf2onnx
