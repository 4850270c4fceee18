#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "schema/signature.h"

// The calls into libonnx, whose headers are slow to compile. InferWithLibOnnx is the third.

namespace tf2onnx {

// The part of a signature that ONNX defines. Use SignatureOf, which adds the runtime's part and caches.
std::optional<Signature> ReadSchema(std::string_view op, int opset);

// What ONNX's checker and its strict inference find wrong with a serialized model, if anything.
std::optional<std::string> CheckerComplaint(std::string_view model);

}  // namespace tf2onnx
