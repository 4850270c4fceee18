#pragma once

#include "builder/builder.h"

// Ways in which an inferred node turns out to be unnecessary. Each returns the node's replacements, or nothing.

namespace tf2onnx {

// The results are constant, and not much larger than the inputs unless `allow_growth`.
Values FoldToConstants(const Node& node, bool allow_growth = false);
// The node changes nothing, or has a plainly simpler form. `b` adds nodes before it.
Values SimplifyTrivial(const Node& node, Builder& b);
// An earlier node computes the same.
Values FindDuplicate(Node& node);

}  // namespace tf2onnx
