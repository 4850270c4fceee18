#pragma once

#include <optional>

#include "ir/graph.h"

// What a TensorFlow graph does with a list, which decides the form that the list can take.

namespace tf2onnx {

// A loop only writes the list, at most once in each step, and perhaps asks for its size.
struct LoopWrite {
  const Node* write;
  bool is_conditional;  // The write is in one branch of an If.
  bool is_measured;

  bool Grows() const {
    return write->Is("TensorListPushBack") || write->attrs().Bool("resize_if_index_out_of_bounds", false);
  }
  bool Appends() const;
};
// For piece `index` of the state of a While.
std::optional<LoopWrite> OnlyWriteOf(const Graph& condition, const Graph& body, size_t index);

// Stacking a list proves that its elements have one shape.
bool IsOnlyStacked(const Value& list);
// Nothing can tell where one element ends and the next begins.
bool IsOnlyConcatenated(const Value& list);

}  // namespace tf2onnx
