#pragma once

#include "import/bundle.h"
#include "import/import.h"
#include "import/meta_graph.h"
#include "import/signature.h"
#include "tf/normalize.h"

namespace tf2onnx {

// For a TF2 function that was saved without a signature, and so has no node that calls it. Adds such a node to
// `program`, with the inputs, variables and tables that it needs, and returns the signature that it would have had.
ModelSignature AddCallOfSavedFunction(const MetaGraph& meta, Bundle& bundle, const ImportOptions& options,
                                      tf::Program& program, Diagnostics& diagnostics);

// What TensorFlow calls a function's result when it loads the model: "Identity:0", "Identity_1:0" and so on.
std::string ResultTensorName(size_t index);

}  // namespace tf2onnx
