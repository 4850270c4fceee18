#include <atomic>

#include "support/bytes.h"
#include "support/parallel.h"
#include "support/text.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(Printable("\xff\xc0\xaf"), "\\xff\\xc0\\xaf");
  EXPECT_EQ(Printable("modèle/层"), "modèle/层");
}

TEST(Text, SuggestsNearNames) {
  EXPECT_THAT(NearestNames("logit", {"images", "Logits", "labels"}, 1), ElementsAre("Logits"));
}

TEST(Ints, FloorDivideRoundsDown) {
  EXPECT_EQ(FloorDivide(-7, 2), -4);
  EXPECT_EQ(FloorDivide(7, -2), -4);
  EXPECT_EQ(FloorDivide(-8, 2), -4);
}

TEST(Ints, AZeroDoesNotHideOverflow) {
  EXPECT_THAT(ErrorOf([] { CheckedProduct(Ints{0, INT64_MAX, 2}); }), HasSubstr("too large"));
}

TEST(Bytes, SlicesAreBoundsChecked) {
  const Bytes bytes = Bytes::Own("abcdef");
  EXPECT_EQ(bytes.Slice(2, 3).view(), "cde");
  EXPECT_THAT(ErrorOf([&] { bytes.Slice(2, SIZE_MAX); }), HasSubstr("truncated"));
}

TEST(ParallelFor, RunsEachTaskOnceAndReportsTheFirstFailure) {
  std::atomic<size_t> sum = 0;
  ParallelFor(100, 4, [&](size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950U);
  const auto fail_from_ten = [](size_t i) {
    if (i >= 10) Refuse("task ", i);
  };
  EXPECT_EQ(ErrorOf([&] { ParallelFor(100, 4, fail_from_ten); }), "task 10");
}

}  // namespace
}  // namespace tf2onnx
