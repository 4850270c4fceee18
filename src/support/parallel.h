#pragma once

#include <cstddef>
#include <functional>

namespace tf2onnx {

// Runs task(0) to task(count - 1) on up to `jobs` threads, or one per core if `jobs` is 0. Tasks start in order.
// If tasks throw, rethrows the exception of the lowest index, so that errors do not depend on timing.
void ParallelFor(size_t count, int jobs, const std::function<void(size_t)>& task);

}  // namespace tf2onnx
