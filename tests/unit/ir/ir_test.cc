#include <algorithm>
#include <map>
#include <random>

#include "ir/text.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

using testing::HasSubstr;

int64_t ValueAt(const Dim& dim, const std::map<std::string, int64_t>& sizes) {
  int64_t sum = dim.constant_term();
  for (const DimTerm& term : dim.terms()) {
    int64_t product = term.coefficient;
    for (const auto& atom : term.factors) {
      Ints x;
      for (const Dim& operand : atom->operands) x.push_back(ValueAt(operand, sizes));
      if (x.empty()) product *= sizes.at(atom->name);
      if (atom->kind == DimAtom::Kind::kFloorDiv) product *= FloorDivide(x[0], x[1]);
      if (atom->kind == DimAtom::Kind::kMin) product *= std::ranges::min(x);
      if (atom->kind == DimAtom::Kind::kMax) product *= std::ranges::max(x);
    }
    sum += product;
  }
  return sum;
}

TEST(Dim, NormalizingKeepsValuesAndBounds) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](size_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::map<std::string, int64_t> sizes = {{"N", below(4)}, {"M", below(20)}};
    const int64_t number = below(9) - 4;
    std::vector<std::pair<Dim, int64_t>> pool = {
        {Dim::Unknown("N"), sizes.at("N")}, {Dim::Unknown("M"), sizes.at("M")}, {number, number}};
    for (int step = 0; step < 4; ++step) {
      const auto [a, x] = pool[below(pool.size())];
      const auto [b, y] = pool[below(pool.size())];
      const int64_t divisor = 1 + below(4);
      const std::vector<std::pair<Dim, int64_t>> choices = {
          {a + b, x + y},
          {a - b, x - y},
          {a * divisor, x * divisor},
          {a * pool[0].first, x * pool[0].second},
          {Dim::FloorDiv(a + number, divisor), FloorDivide(x + number, divisor)},
          {Dim::Min(a, b), std::min(x, y)},
          {Dim::Max(a, b), std::max(x, y)}};
      const auto& [dim, expected] = pool.emplace_back(choices[below(choices.size())]);
      ASSERT_EQ(ValueAt(dim, sizes), expected) << dim.ToString();
      ASSERT_FALSE(dim.IsAtLeast(expected + 1)) << dim.ToString();
    }
  }
}

TEST(Dim, StridesCompose) {
  const Dim h = Dim::Unknown();
  EXPECT_EQ(Dim::CeilDiv(Dim::CeilDiv(h, 2), 2), Dim::CeilDiv(h, 4));
  EXPECT_EQ(Dim::FloorDiv(h * 3136, 3136), h);
}

TEST(Dim, BroadcastingProvesNoEquality) {
  const Dim n = Dim::Unknown();
  const Dim m = Dim::Unknown();
  const Dim both = Dim::Broadcast(n, m);
  EXPECT_NE(both, n);
  EXPECT_NE(both, m);
  EXPECT_EQ(Dim::Broadcast(m, both), both);
}

TEST(Dim, OverflowIsUnknown) { EXPECT_FALSE((Dim(INT64_MAX) * 2).is_static()); }

TEST(Text, ParsesWhatItPrints) {
  const std::string text = R"(onnx graph(%"x:0": float32[N,3+2*M,floordiv(M,2)], %c: bool[], %any: int8[*]) {
  %0, %1 = some.Op(%"x:0", none, int64[2]{-1, 4}, string[]{"a\n"}) {f = 1.0, l = [0.5, 2.0], s = "q\"", t = float16, v = float32[1]{inf}} : float32[N], sequence<int32[]>
  %2 = If(%c) : float32[N]
    region() {
      return %0
    }
    region() {
      %3 = Neg(%0) : float32[N]
      return %3
    }
  return %2 as "y", float32[100]{0.25} as "z"
}
)";
  const std::unique_ptr<Graph> graph = ParseGraph(text);
  Verify(*graph);
  std::string expected = text;
  expected.replace(expected.find("3+2*M"), 5, "2*M+3");
  EXPECT_EQ(PrintGraph(*graph), expected);
}

TEST(Text, ErrorsGiveTheLine) {
  EXPECT_THAT(ErrorOf([] { ParseGraph("onnx graph() {\n %0 = Neg(%missing)\n return %0 }"); }),
              HasSubstr("line 2: 'missing' is not defined"));
}

TEST(Verify, FindsAUseBeforeItsDefinition) {
  const auto graph = ParseGraph("onnx graph(%x: float32[]) { %0 = Neg(%x) %1 = Abs(%0) return %1 }");
  graph->MoveBefore(graph->first(), graph->first()->next());
  EXPECT_THAT(ErrorOf([&] { Verify(*graph); }), HasSubstr("defined later"));
}

TEST(Graph, StaysOrderedUnderRepeatedInsertion) {
  Graph graph(Dialect::kOnnx);
  graph.Append("First", {}, {}, 0);
  Node* position = graph.Append("Last", {}, {}, 0);
  for (int i = 0; i < 200; ++i) position = graph.InsertBefore(position, "Middle", {}, {}, 0);
  EXPECT_TRUE(std::ranges::is_sorted(graph.Nodes(), [](const Node* a, const Node* b) { return a->IsBefore(*b); }));
  EXPECT_EQ(ErrorOf([&] { Verify(graph); }), "no error");
}

TEST(Graph, DroppingARegionUndoesItsUses) {
  Graph graph(Dialect::kOnnx);
  Value* x = graph.AddInput({DType::kFloat32});
  std::unique_ptr<Graph> region = graph.NewRegion();
  region->SetOutputs({region->Append("Neg", {x}, {}, 1)->output()});
  EXPECT_EQ(x->uses().size(), 1U);
  region.reset();
  EXPECT_TRUE(x->uses().empty());
}

}  // namespace
}  // namespace tf2onnx
