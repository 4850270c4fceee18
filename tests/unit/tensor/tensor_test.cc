#include "tensor/tensor.h"

#include <algorithm>
#include <random>

#include "test_support.h"

namespace tf2onnx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Counting(DType dtype, const Ints& dims) { return Tensor::FromInts(dtype, dims, Iota(0, CheckedProduct(dims))); }

Ints TransposeByDefinition(const Ints& values, const Ints& dims, const Ints& perm) {
  Ints result(values.size());
  for (int64_t position = 0; position < std::ssize(values); ++position) {
    Ints index(dims.size());
    for (int64_t axis = std::ssize(dims) - 1, rest = position; axis >= 0; rest /= dims[axis--])
      index[axis] = rest % dims[axis];
    int64_t target = 0;
    for (const int64_t axis : perm) target = target * dims[axis] + index[axis];
    result[target] = values[position];
  }
  return result;
}

TEST(Tensor, TransposesMatchTheDefinition) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const Ints sizes = {1, 2, 3, 8, 17, 35};
  for (int trial = 0; trial < 120; ++trial) {
    Ints dims(1 + random() % 4);
    for (int64_t& dim : dims) dim = sizes[random() % (dims.size() == 4 ? 5 : 6)];
    Ints perm = Iota(0, std::ssize(dims));
    std::ranges::shuffle(perm, random);
    const Tensor tensor =
        Counting(std::array{DType::kUInt8, DType::kInt16, DType::kInt32, DType::kInt64}[trial % 4], dims);
    ASSERT_EQ(tensor.Transposed(perm).ToInts(), TransposeByDefinition(tensor.ToInts(), dims, perm))
        << ToString(dims) << " by " << ToString(perm);
  }
}

TEST(Tensor, InverseTransposesCancelWithoutCopying) {
  const Tensor tensor = Counting(DType::kFloat32, {20, 30, 40});
  const Tensor moved = tensor.Transposed({2, 0, 1});
  EXPECT_TRUE(moved.is_deferred());
  EXPECT_TRUE(moved.Transposed({1, 2, 0}).IsSameAs(tensor));
}

TEST(Tensor, ReadsUnalignedBytes) {
  const Bytes bytes = Bytes::Own(std::string("_\x01\0\0\0\x02\0\0\0", 9));
  EXPECT_THAT(Tensor::FromBytes(DType::kInt32, {2}, bytes.Slice(1, 8)).ToInts(), ElementsAre(1, 2));
}

TEST(Tensor, StreamsASplatInPieces) {
  const Tensor splat = Tensor::Splat(Tensor::Scalar(DType::kUInt8, 7), {9'000'001});
  size_t total = 0;
  splat.StreamBytes([&](std::string_view piece) {
    EXPECT_EQ(piece.back(), 7);
    EXPECT_LT(piece.size(), splat.byte_size());
    total += piece.size();
  });
  EXPECT_EQ(total, 9'000'001U);
}

TEST(Tensor, RefusesBytesOfAnotherSize) {
  EXPECT_THAT(ErrorOf([] { Tensor::FromBytes(DType::kFloat32, {2}, Bytes::Own("1234")); }), HasSubstr("needs 8 bytes"));
}

TEST(DType, HalvesRoundToNearestEven) {
  EXPECT_THAT(Tensor::FromDoubles(DType::kFloat16, {2}, {2049, 2051}).ToDoubles(), ElementsAre(2048, 2052));
  EXPECT_THAT(Tensor::FromDoubles(DType::kBFloat16, {2}, {257, 259}).ToDoubles(), ElementsAre(256, 260));
}

TEST(DType, RepresentsOnlyWhatIsExact) {
  EXPECT_TRUE(Represents(DType::kFloat64, DType::kInt32));
  EXPECT_TRUE(Represents(DType::kInt16, DType::kUInt8));
  EXPECT_FALSE(Represents(DType::kFloat32, DType::kInt32));
  EXPECT_FALSE(Represents(DType::kUInt64, DType::kInt8));
  EXPECT_FALSE(Represents(DType::kFloat16, DType::kBFloat16));
  EXPECT_FALSE(Represents(DType::kInt64, DType::kFloat16));
}

}  // namespace
}  // namespace tf2onnx
