#include "tensor/transpose.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace tf2onnx {
namespace {

struct Axis {
  int64_t size = 1;
  int64_t source_stride = 1;
  int64_t target_stride = 1;
};

// The target's axes, without those of size 1, and merged where they are adjacent in the source too.
std::vector<Axis> MergedAxes(const Ints& dims, const Ints& perm) {
  Ints strides(dims.size(), 1);
  for (int64_t i = std::ssize(dims) - 1; i > 0; --i) strides[i - 1] = strides[i] * dims[i];
  std::vector<Axis> axes;
  for (const int64_t axis : perm) {
    if (dims[axis] == 1) continue;
    if (!axes.empty() && axes.back().source_stride == strides[axis] * dims[axis]) {
      axes.back() = {axes.back().size * dims[axis], strides[axis]};
    } else {
      axes.push_back({dims[axis], strides[axis]});
    }
  }
  for (int64_t i = std::ssize(axes) - 1; i > 0; --i) axes[i - 1].target_stride = axes[i].target_stride * axes[i].size;
  return axes;
}

// `rows` is contiguous in the source and `columns` in the target. Tiles keep both in cache.
template <int kWidth>
void CopyPlane(const char* source, char* target, const Axis rows, const Axis columns) {
  constexpr int64_t kTile = 16;
  for (int64_t first_row = 0; first_row < rows.size; first_row += kTile) {
    const int64_t last_row = std::min(first_row + kTile, rows.size);
    for (int64_t first_column = 0; first_column < columns.size; first_column += kTile) {
      const int64_t last_column = std::min(first_column + kTile, columns.size);
      for (int64_t row = first_row; row < last_row; ++row) {
        for (int64_t column = first_column; column < last_column; ++column) {
          std::memcpy(target + (row * rows.target_stride + column) * kWidth,
                      source + (row + column * columns.source_stride) * kWidth, kWidth);
        }
      }
    }
  }
}

auto PlaneCopier(int width) {
  switch (width) {
    case 1:
      return CopyPlane<1>;
    case 2:
      return CopyPlane<2>;
    case 4:
      return CopyPlane<4>;
    case 8:
      return CopyPlane<8>;
    case 16:
      return CopyPlane<16>;
    default:
      Bug("no transpose for elements of ", width, " bytes");
  }
}

}  // namespace

bool KeepsElementOrder(const Ints& dims, const Ints& perm) {
  return Contains(dims, 0) || MergedAxes(dims, perm).size() <= 1;
}

void TransposeBytes(const char* source, char* target, int width, const Ints& dims, const Ints& perm) {
  if (Contains(dims, 0)) return;
  std::vector<Axis> outer = MergedAxes(dims, perm);
  if (outer.empty()) outer.emplace_back();
  const Axis columns = outer.back();
  outer.pop_back();
  Axis rows;
  if (const auto contiguous = std::ranges::find(outer, 1, &Axis::source_stride); contiguous != outer.end()) {
    rows = *contiguous;
    outer.erase(contiguous);
  }

  const auto copy_plane = PlaneCopier(width);
  int64_t planes = 1;
  for (const Axis& axis : outer) planes *= axis.size;
  for (int64_t plane = 0; plane < planes; ++plane) {
    const char* from = source;
    char* to = target;
    int64_t rest = plane;
    for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= axis->size, ++axis) {
      from += rest % axis->size * axis->source_stride * width;
      to += rest % axis->size * axis->target_stride * width;
    }
    copy_plane(from, to, rows, columns);
  }
}

}  // namespace tf2onnx
