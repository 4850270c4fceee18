#include "quantize/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <span>

#include "tensor/piecewise.h"

namespace tf2onnx {
namespace {

using Row = std::vector<float>;

// Rows are handed on in pieces of about this size, since each piece costs a system call.
constexpr size_t kPieceBytes = size_t{1} << 20U;

int64_t BlockCount(int64_t length, const Grid& grid) { return (length + grid.block_size - 1) / grid.block_size; }

template <typename T>
std::string_view BytesOf(const std::vector<T>& array) {
  return {reinterpret_cast<const char*>(array.data()), array.size() * sizeof(T)};
}

// To the nearest whole number: a float of this size has no fraction. Without SSE4.1, rint is several times as slow.
float Rounded(float small_number) {
  constexpr float kShift = 0x1.8p23F;
  return (small_number + kShift) - kShift;
}

// For numbers, and for vectors of them.
constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };

// Combines zero and the numbers, in any order. A compiler would have to keep theirs, and so take one at a time.
template <typename Combine>
float Reduced(std::span<const float> numbers, Combine combine) {
  using Lanes = float __attribute__((vector_size(16)));
  std::array<Lanes, 2> partial{};
  for (; numbers.size_bytes() >= sizeof partial; numbers = numbers.subspan(sizeof partial / sizeof(float))) {
    std::array<Lanes, 2> next{};
    std::memcpy(next.data(), numbers.data(), sizeof next);
    partial = {combine(partial[0], next[0]), combine(partial[1], next[1])};
  }
  const Lanes lanes = combine(partial[0], partial[1]);
  const float so_far = combine(combine(lanes[0], lanes[1]), combine(lanes[2], lanes[3]));
  return std::accumulate(numbers.begin(), numbers.end(), so_far, combine);
}

// Sets each element of `result` to a function of those of `rows`. Without bounds checks, the loop is vectorized.
template <typename T, typename Function, typename... Rows>
void SetEach(std::vector<T>& result, Function function, const Rows&... rows) {
  [&](T* out, size_t size, const auto*... in) {
    for (size_t i = 0; i < size; ++i) out[i] = function(in[i]...);
  }(result.data(), result.size(), rows.data()...);
}

void ForEachRow(const Tensor& matrix, const std::function<void(int64_t index, const Row&)>& visit) {
  Row row(matrix.dims()[1]);
  const size_t row_bytes = BytesOf(row).size();
  size_t filled = 0;
  int64_t index = 0;
  matrix.StreamBytes([&](std::string_view piece) {
    while (!piece.empty()) {
      const size_t copied = piece.copy(reinterpret_cast<char*>(row.data()) + filled, row_bytes - filled);
      piece.remove_prefix(copied);
      filled = (filled + copied) % row_bytes;
      if (filled == 0) visit(index++, row);
    }
  });
}

// `visit` also gets the scale of each weight of the row.
void ForEachScaledRow(const Tensor& matrix, const Tensor& scales, const Grid& grid,
                      const std::function<void(int64_t index, const Row& weights, const Row& scales)>& visit) {
  const Bytes bytes = scales.ReadBytes();
  const float* all = bytes.As<float>().data();
  const int64_t width = matrix.dims()[1];
  Row spread(width);
  ForEachRow(matrix, [&](int64_t index, const Row& weights) {
    if (grid.axis == 1) {
      const float* scale = all + (index * scales.dims()[1]);
      for (int64_t start = 0; start < width; start += grid.block_size) {
        std::fill_n(spread.begin() + start, std::min(grid.block_size, width - start), *scale++);
      }
    } else if (index % grid.block_size == 0) {
      std::copy_n(all + (index / grid.block_size * width), width, spread.begin());
    }
    visit(index, weights, spread);
  });
}

// For each weight, the least scale that does not clip it. With 4 bits, the levels run from -8 to 7.
class LeastScales {
 public:
  LeastScales(const Grid& grid, int64_t width) : grid_(grid), previous_(width), least_(width) {}

  const Row& OfRow(int64_t index, const Row& weights) {
    const auto half = static_cast<float>(1U << static_cast<unsigned>(grid_.bits - 1));
    const float per_level = 1 / (half - 1);
    SetEach(least_, [=](float weight) { return kLarger(weight * per_level, weight * (-1 / half)); }, weights);
    if (!grid_.limits_pairs) return least_;
    // Rounding a pair adds at most one level to its sum.
    const auto with_pair = [=](float least, float first, float second) {
      return kLarger(least, std::abs((first * per_level) + (second * per_level)));
    };
    if (grid_.axis == 1) {
      float* least = least_.data();
      const float* weight = weights.data();
      for (size_t i = 0; i + 1 < weights.size(); i += 2) least[i] = with_pair(least[i], weight[i], weight[i + 1]);
    } else if (index % 2 == 0) {
      previous_ = weights;
    } else {
      SetEach(least_, with_pair, least_, previous_, weights);
    }
    return least_;
  }

 private:
  Grid grid_;
  Row previous_;
  Row least_;
};

// Gathers small pieces into large ones.
class BufferedSink {
 public:
  explicit BufferedSink(const ByteSink& sink) : sink_(sink) {}

  void Append(std::string_view bytes) {
    pending_.append(bytes);
    if (pending_.size() >= kPieceBytes) Flush();
  }
  void Flush() {
    sink_(pending_);
    pending_.clear();
  }

 private:
  const ByteSink& sink_;
  std::string pending_;
};

void StreamScales(const Tensor& matrix, const Grid& grid, const ByteSink& sink) {
  const int64_t height = matrix.dims()[0];
  const int64_t width = matrix.dims()[1];
  BufferedSink out(sink);
  Row scales(grid.axis == 0 ? width : BlockCount(width, grid));
  LeastScales least_scales(grid, width);
  ForEachRow(matrix, [&](int64_t index, const Row& weights) {
    const Row& least = least_scales.OfRow(index, weights);
    if (grid.axis == 0) {
      SetEach(scales, kLarger, scales, least);
      if ((index + 1) % grid.block_size != 0 && index + 1 != height) return;
    } else {
      for (int64_t start = 0; start < width; start += grid.block_size) {
        scales[start / grid.block_size] =
            Reduced(std::span(least).subspan(start, std::min(grid.block_size, width - start)), kLarger);
      }
    }
    // A block of zeros, or of all but zeros, takes any scale.
    SetEach(scales, [](float scale) { return scale < std::numeric_limits<float>::min() ? 1 : scale; }, scales);
    out.Append(BytesOf(scales));
    std::ranges::fill(scales, 0.0F);
  });
  out.Flush();
}

void StreamLevels(const Tensor& matrix, const Tensor& scales, const Grid& grid, const ByteSink& sink) {
  BufferedSink out(sink);
  std::vector<int8_t> levels(matrix.dims()[1]);
  ForEachScaledRow(matrix, scales, grid, [&](int64_t /*index*/, const Row& weights, const Row& steps) {
    SetEach(
        levels, [](float weight, float step) { return static_cast<int8_t>(Rounded(weight / step)); }, weights, steps);
    out.Append(BytesOf(levels));
  });
  out.Flush();
}

}  // namespace

Tensor ScalesOf(const Tensor& matrix, const Grid& grid) {
  Ints dims = matrix.dims();
  dims[grid.axis] = BlockCount(dims[grid.axis], grid);
  return DeferredInPieces(DType::kFloat32, dims, {matrix},
                          [grid](const auto& sources, const ByteSink& sink) { StreamScales(sources[0], grid, sink); });
}

Tensor LevelsOf(const Tensor& matrix, const Tensor& scales, const Grid& grid) {
  return DeferredInPieces(
      DType::kInt8, matrix.dims(), {matrix, scales},
      [grid](const auto& sources, const ByteSink& sink) { StreamLevels(sources[0], sources[1], grid, sink); });
}

std::vector<float> FeatureErrors(const Tensor& matrix, const Tensor& scales, const Grid& grid) {
  // Sums of squares.
  Row lost(matrix.dims()[grid.axis]);
  Row total = lost;
  Row squares(matrix.dims()[1]);
  const auto squared = [](float x) { return x * x; };
  const auto squared_error = [=](float weight, float step) {
    return squared((Rounded(weight / step) * step) - weight);
  };
  ForEachScaledRow(matrix, scales, grid, [&](int64_t index, const Row& weights, const Row& steps) {
    if (grid.axis == 0) {
      SetEach(squares, squared_error, weights, steps);
      lost[index] = Reduced(squares, std::plus());
      SetEach(squares, squared, weights);
      total[index] = Reduced(squares, std::plus());
    } else {
      SetEach(
          lost, [=](float sum, float weight, float step) { return sum + squared_error(weight, step); }, lost, weights,
          steps);
      SetEach(total, [=](float sum, float weight) { return sum + squared(weight); }, total, weights);
    }
  });
  std::vector<float> shares;
  for (size_t feature = 0; feature < total.size(); ++feature) {
    if (!std::isfinite(total[feature]) || !std::isfinite(lost[feature])) return {};
    shares.push_back(total[feature] > 0 ? std::sqrt(lost[feature] / total[feature]) : 0);
  }
  return shares;
}

}  // namespace tf2onnx
