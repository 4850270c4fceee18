#pragma once

#include <string>
#include <string_view>

#include "support/bytes.h"

namespace tf2onnx {

// The binary form of a file that holds one message of proto/tensorflow.proto, as either text or binary.
Bytes AsBinaryProto(const Bytes& contents, std::string_view message_name, const std::string& path);

// The number of a name such as "DT_FLOAT", or 0.
int DataTypeNumber(std::string_view name);

}  // namespace tf2onnx
