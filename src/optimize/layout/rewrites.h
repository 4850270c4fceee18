#pragma once

#include "rewrite/patterns.h"

namespace tf2onnx {

// Local rewrites that take away what would keep Transposes from cancelling.
void AddLayoutPatterns(PatternSet& patterns);
// Cheaper forms for the Transposes that did not cancel.
void AddLeftoverTransposePatterns(PatternSet& patterns);
// Those of them that fold a Transpose into the weights of a dense layer.
void AddDenseLayerPatterns(PatternSet& patterns);

}  // namespace tf2onnx
