#pragma once

#include <vector>

#include "cli/verify/inputs/bounds.h"

namespace tf2onnx::cli {

// The integers that an input of a dry run should take, judged by the nodes that read it: the rows of a table, the
// lengths of a sequence, or the 0 and 1 of a mask. Coordinates get bounds for each position on their last axis.
// Empty if nothing shows that the input is any of these.
std::vector<Bounds> IndexRangesOf(const Value& input);

}  // namespace tf2onnx::cli
