#pragma once

#include <optional>

#include "builder/builder.h"

namespace tf2onnx {

// What the operands of a node mean, if the node can work on tensors whose axes are permuted.
struct OperandRoles {
  // How many leading inputs are permuted along with the node. Those of lower rank are broadcast.
  int64_t data_inputs = 1;
  // Inputs that name axes, as constants.
  Ints axes{};
  // Inputs with an entry for each axis, or with two such lists in a row.
  Ints per_axis{};
  // The value of the `axis` attribute, if the node has one.
  std::optional<int64_t> axis{};
  // The results lack some axes, and those that remain come out in the same order either way.
  bool drops_axes = false;
  // The node runs best as it is, because it works along the contiguous axis.
  bool works_along_last_axis = false;
};

// Nothing if `node` cannot work on its data transposed by `perm`.
std::optional<OperandRoles> RolesOf(const Node& node, const Ints& perm, const Target& target);

// Makes `node` read its data transposed by `perm`. Leaves its outputs' types and readers to the caller.
void PermuteOperands(Node& node, const OperandRoles& roles, const Ints& perm, const Target& target);

}  // namespace tf2onnx
