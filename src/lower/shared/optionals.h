#pragma once

#include <map>
#include <utility>

#include "builder/builder.h"

// TensorFlow's optionals, in which a branch hands its intermediate results to its gradient.

namespace tf2onnx {

struct Optional {
  // A component's position and type. Past an If, one position may have a type from each branch.
  using Key = std::pair<int64_t, DType>;

  Value* has_value;
  std::map<Key, Value*> components{};
};

bool IsOptional(const Value* value);
Optional OptionalOf(const Value* value);
Value* MakeOptional(Builder& b, const Optional& optional);

}  // namespace tf2onnx
