#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

// A checkpoint may hold a tensor as rectangular slices, and a graph may ask for a slice that is cut differently.

namespace tf2onnx {

struct Extent {
  int64_t start = 0;
  int64_t length = -1;  // -1 for the whole axis.
  bool operator==(const Extent&) const = default;
};
using Extents = std::vector<Extent>;

// An entry of RestoreV2's "shape_and_slices", such as "140 2 47,47:-".
struct SliceSpec {
  Ints whole_dims;
  Extents extents;
};
SliceSpec ParseSliceSpec(std::string_view text);

// The key under which a checkpoint's index lists one slice of a tensor.
std::string SliceKey(std::string_view tensor_key, const Extents& extents);

// Gives whole axes their lengths, and rejects extents that do not lie within `dims`. What follows needs such extents.
Extents Resolved(Extents extents, const Ints& dims);
bool Overlap(const Extents& a, const Extents& b);

struct Piece {
  Extents extents;
  Tensor tensor;
};
// The `wanted` part of a tensor, lazily. No value unless the pieces cover each of its elements once.
std::optional<Tensor> Assemble(DType dtype, const Extents& wanted, const std::vector<Piece>& pieces);

}  // namespace tf2onnx
