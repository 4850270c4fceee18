#pragma once

#include <span>
#include <vector>

#include "lower/shared/lists.h"
#include "lower/shared/optionals.h"

// What If and While share: predicates, and passing any TensorFlow value across the border of a region.

namespace tf2onnx {

// A boolean scalar. TensorFlow takes a scalar as true unless it is zero or "", and any other tensor unless it is empty.
Value* Truth(Builder& b, Value* predicate);

// These remove values from the front of `packed`, and return them.
std::span<Value* const> Take(std::span<Value* const>& packed, size_t count);
inline Value* Take(std::span<Value* const>& packed) { return Take(packed, 1).front(); }

// How a value travels through If or Loop as ONNX values, and what is known of it on the other side.
class Crossing {
 public:
  // `outside` is the graph that holds the If or Loop.
  Crossing(Value* value, const Graph& outside);

  // Makes this describe `value` as well, and returns whether that changed it.
  bool Widen(Value* value);

  // `value` is one that this describes.
  void Pack(Builder& b, Value* value, Values& packed) const;
  // Takes its values from the front of `packed`.
  Value* Unpack(Builder& b, std::span<Value* const>& packed) const;

 private:
  bool WidenOptional(const Optional& optional);
  // Stands in for a component that the optional lacks on this path.
  Value* Filler(Builder& b) const;

  const Graph* outside_;
  DType dtype_;
  std::optional<size_t> rank_;
  // A table or another handle, which cannot travel, and so must be the same on every path.
  Value* handle_ = nullptr;
  bool is_recorder_ = false;
  // Of a list; only its description counts.
  std::optional<List> list_;
  bool has_unwritten_ = false;
  bool has_declared_ = false;
  bool is_optional_ = false;
  std::vector<std::pair<Optional::Key, Crossing>> components_;
};

}  // namespace tf2onnx
