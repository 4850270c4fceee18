#include "runtimes/shared/exact_averages.h"

#include <bit>

#include "rewrite/sensitivity.h"

namespace tf2onnx {
namespace {

// Each channel is convolved with ones as an image of its own. An image of ones gives the counts.
Values AverageByDividing(Node& pool, Builder& b) {
  Value* x = pool.input(0);
  if (!x->has_rank() || pool.attrs().Bool("ceil_mode", false) || !LastBitMatters(pool.output())) return {};
  if (pool.Is("GlobalAveragePool")) return {b.Reduce("ReduceMean", x, Iota(2, x->rank()), true)};

  const Ints& kernel = pool.attrs().IntList("kernel_shape");
  const Ints no_pads(2 * kernel.size(), 0);
  const bool is_padded =
      pool.attrs().IntList("pads", no_pads) != no_pads || pool.attrs().String("auto_pad", "").starts_with("SAME");
  const bool counts_vary = is_padded && !pool.attrs().Bool("count_include_pad", false);
  if (!counts_vary && std::has_single_bit(static_cast<uint64_t>(CheckedProduct(kernel)))) return {};

  Attrs attrs = pool.attrs();
  attrs.Erase("count_include_pad").Erase("ceil_mode");
  Value* ones = b.Fill(Concatenated({1, 1}, kernel), x->dtype(), 1);
  Value* channels = b.Reshape(x, {b.Mul(b.DimOf(x, 0), b.DimOf(x, 1)), 1, b.ShapeOf(x, 2)});
  Value* sums = b.Op("Conv", {channels, ones}, attrs);
  Value* counts = counts_vary ? b.Op("Conv", {b.Fill({1, 1, b.ShapeOf(x, 2)}, x->dtype(), 1), ones}, attrs)
                              : b.ScalarLike(x, CheckedProduct(kernel));
  return {b.Div(b.Reshape(sums, {b.ShapeOf(x, 0, 2), b.ShapeOf(sums, 2)}), counts)};
}

}  // namespace

Workaround AveragePoolWorkaround(std::string_view id, std::string_view versions) {
  return {
      .id = id,
      .versions = versions,
      .fault =
          "An average pool multiplies by the reciprocal of the count, so an integer mean may come out just too small",
      .remedy = "Conv and Div, or ReduceMean, before a rounding",
      .ops = {"AveragePool", "GlobalAveragePool"},
      .rule = AverageByDividing};
}

}  // namespace tf2onnx
