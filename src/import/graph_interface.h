#pragma once

#include "import/interface.h"
#include "import/signature.h"

namespace tf2onnx {

// The feeds and fetches of `program`, with the placeholders, constants and variables that the fetches depend on. It
// goes by the nodes' attributes alone, so it works with unknown ops and without a checkpoint.
Interface InterfaceOf(const tf::Program& program, const ModelSignature& signature);

// Whether two signatures of one graph have the same keys and compute the same, as "serve" and "serving_default" of a
// Keras export do. False if in doubt.
bool AreIdentical(const tf::GraphDef& graph, const ModelSignature& a, const ModelSignature& b);

}  // namespace tf2onnx
