#include "legalize/passes.h"

namespace tf2onnx {

std::vector<Pass> LegalizationPasses() { return {}; }

}  // namespace tf2onnx
