#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// What a TensorFlow graph does with a list, which decides the form that the list can take.

namespace tf2onnx {

// What the body adds to a piece of state in every step, or zero if it is not an integer that changes that way.
int64_t IncrementOf(const Graph& body, size_t index);

// A read at a fixed distance from the step's write.
struct LoopRead {
  const Node* node;
  int64_t offset;             // From LoopWrite::base.
  std::optional<size_t> age;  // How many steps ago the loop wrote that position, unless it has not yet or never does.
};

// A loop writes the list at most once in each step, and perhaps asks for its size, or reads it near the write.
struct LoopWrite {
  const Node* write;
  bool is_conditional;  // The write is in one branch of an If.
  bool is_measured = false;
  std::vector<LoopRead> reads{};
  // With reads: the write is at `offset` from a piece of state, which each step moves by `stride`. That is a counter,
  // or the list itself, which stands for its size.
  size_t base = 0;
  int64_t offset = 0;
  int64_t stride = 0;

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
