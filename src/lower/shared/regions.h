#pragma once

#include <span>

#include "lower/shared/lists.h"

// What If and While share: predicates, and passing any TensorFlow value across the border of a region.

namespace tf2onnx {

// A boolean scalar. TensorFlow takes a scalar as true unless it is zero or "", and any other tensor unless it is empty.
Value* Truth(Builder& b, Value* predicate);

// How a value travels through If or Loop as ONNX values, and what is known of it on the other side.
class Crossing {
 public:
  // `outside` is the graph that holds the If or Loop.
  Crossing(Value* value, const Graph& outside);

  // Makes this describe `value` as well, and returns whether that changed it.
  bool Widen(Value* value);

  static void Pack(Builder& b, Value* value, Values& packed);
  // Takes its values from the front of `packed`.
  Value* Unpack(Builder& b, std::span<Value* const>& packed) const;

 private:
  DType dtype_;
  // A table or another handle, which cannot travel, and so must be the same on every path.
  Value* handle_ = nullptr;
  bool is_recorder_ = false;
  // Of a list; only its description counts.
  std::optional<List> list_;
  bool has_unwritten_ = false;
  bool has_declared_ = false;
};

}  // namespace tf2onnx
