#pragma once

#include <absl/strings/str_cat.h>

#include <stdexcept>
#include <string>

namespace tf2onnx {

// The values are the program's exit codes.
enum class ErrorKind { kUnsupported = 1, kUsage = 2, kUnreadable = 3, kUnwritable = 4, kBug = 70 };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, int min_opset = 0)
      : std::runtime_error(message), kind_(kind), min_opset_(min_opset) {}

  ErrorKind kind() const { return kind_; }
  // The lowest opset that avoids this error, or 0 if none is known to.
  int min_opset() const { return min_opset_; }

 private:
  ErrorKind kind_;
  int min_opset_;
};

// Messages start in lower case and have no full stop. Their parts are anything that absl::StrCat takes.
template <typename... Parts>
[[noreturn]] void Fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, absl::StrCat(parts...));
}

// The model is well formed, but ONNX or this converter cannot express it exactly.
template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  Fail(ErrorKind::kUnsupported, parts...);
}

template <typename... Parts>
[[noreturn]] void RefuseBelowOpset(int min_opset, const Parts&... parts) {
  throw Error(ErrorKind::kUnsupported, absl::StrCat(parts...), min_opset);
}

template <typename... Parts>
[[noreturn]] void Unreadable(const Parts&... parts) {
  Fail(ErrorKind::kUnreadable, parts...);
}

template <typename... Parts>
[[noreturn]] void UsageError(const Parts&... parts) {
  Fail(ErrorKind::kUsage, parts...);
}

// For broken invariants that no input should be able to cause.
template <typename... Parts>
[[noreturn]] void Bug(const Parts&... parts) {
  Fail(ErrorKind::kBug, parts...);
}

}  // namespace tf2onnx
