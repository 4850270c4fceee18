#pragma once

#include <optional>
#include <vector>

#include "builder/builder.h"

// A cell computes on [batch, width] matrices. Following ranges of their columns, rather than whole values, makes it
// irrelevant where the model splits and concatenates.

namespace tf2onnx {

struct Columns {
  Value* value = nullptr;  // Null for no match.
  int64_t begin = 0;
  int64_t width = 0;

  explicit operator bool() const { return value != nullptr; }
  bool operator==(const Columns&) const = default;
  const Node* ProducerIf(std::string_view op) const { return value ? value->ProducerIf(op) : nullptr; }
};

// The same columns, in the value that computes them.
Columns Traced(Columns columns);
// The columns that an elementwise producer reads from one input, traced. No match if that input is broadcast.
Columns OperandOf(const Columns& columns, size_t index);
// The ranges of a matrix that come from different sides of a Concat, untraced. Empty if the width is unknown.
std::vector<Columns> PiecesOf(Value* matrix);
// Slices the last axis of `x`, which has any rank.
Value* SliceLike(Builder& b, Value* x, const Columns& columns);

// source * matrix; or, without a matrix, source times a vector of `scales` (null for ones).
struct AffineTerm {
  Columns source;
  Value* matrix = nullptr;
  Value* scales = nullptr;
};

// A sum of terms and a bias (null for zeros). Weights are defined outside the loop.
struct Affine {
  std::vector<AffineTerm> terms{};
  Value* bias = nullptr;
};

// Expands `columns` of a value in `body` as far as it is affine, but not into `leaf`. `b` builds the weights, outside
// the loop.
Affine AffineOf(Builder& b, const Graph& body, const Columns& columns, const Columns& leaf);
Affine Scaled(Builder& b, Affine form, Value* factors);
// Either may be null, for zeros.
Value* SumOf(Builder& b, Value* x, Value* y);

}  // namespace tf2onnx
