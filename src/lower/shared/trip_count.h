#pragma once

#include "lower/op_context.h"

namespace tf2onnx {

// For how many steps the region `condition` of a While holds, which may be negative. Null unless it only compares
// counters with limits that the loop does not change. `increments` has each counter's step, and zero for other state.
Value* SignedTripCount(const OpContext& op, size_t condition, const Ints& increments);

}  // namespace tf2onnx
