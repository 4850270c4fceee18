#include "ir/provenance.h"

#include "ir/text.h"
#include "test_support.h"

namespace tf2onnx {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Each node's result holds a tensor that is named by the node's position.
class Tracked {
 public:
  explicit Tracked(std::string_view text) : graph_(ParseGraph(text)), nodes_(graph_->NodesWithRegions()) {
    graph_->TrackProvenance();
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      graph_->provenance()->Add(*nodes_[i]->output(), {std::make_shared<SourceTensor>(nullptr, i)});
    }
  }

  Graph& graph() const { return *graph_; }
  Node& node(size_t position) const { return *nodes_[position]; }
  std::span<const HeldTensor> Held(size_t position) const {
    FinishRewrite(*graph_);
    return graph_->provenance()->TensorsOf(*node(position).output());
  }
  Ints Names(size_t position) const {
    Ints names;
    for (const HeldTensor& held : Held(position)) names.push_back(held.tensor->output);
    return names;
  }

 private:
  std::unique_ptr<Graph> graph_;
  std::vector<Node*> nodes_;
};

constexpr std::string_view kChain = R"(onnx graph(%x: float32[2], %y: float32[2]) {
  %0 = Abs(%x) : float32[2]
  %1 = Add(%0, %x) : float32[2]
  %2 = Neg(%1) : float32[2]
  %3 = Mul(%2, %x) : float32[2]
  %4 = Exp(%3) : float32[2]
  return %4 as "z"
})";

TEST(Provenance, ValuesBetweenTwoEditsAreForgotten) {
  const Tracked model(kChain);
  model.node(1).SetInput(1, model.graph().inputs()[1]);
  model.node(3).mutable_attrs().Set("changed", 1);
  EXPECT_THAT(model.Names(0), ElementsAre(0));
  EXPECT_THAT(model.Names(1), IsEmpty());
  EXPECT_THAT(model.Names(2), IsEmpty());
  EXPECT_THAT(model.Names(3), ElementsAre(3));
  EXPECT_THAT(model.Names(4), ElementsAre(4));
}

TEST(Provenance, EditsOfSeparateRewritesChangeNothing) {
  const Tracked model(kChain);
  model.node(1).SetInput(1, model.graph().inputs()[1]);
  FinishRewrite(model.graph());
  model.node(3).SetInput(1, model.graph().inputs()[1]);
  EXPECT_THAT(model.Names(1), ElementsAre(1));
  EXPECT_THAT(model.Names(2), ElementsAre(2));
}

TEST(Provenance, AChangedValueHoldsWhatItReplaces) {
  const Tracked model(kChain);
  model.node(1).SetInput(1, model.graph().inputs()[1]);
  model.node(3).output()->ReplaceAllUsesWith(model.node(2).output());
  EXPECT_THAT(model.Names(1), IsEmpty());
  EXPECT_THAT(model.Names(2), ElementsAre(3));
}

TEST(Provenance, EditingALoopsStateReachesItsBody) {
  const Tracked model(R"(onnx graph(%n: int64[], %x: float32[2], %y: float32[2]) {
    %0 = Loop(%n, bool[]{1}, %x) : float32[2]
      region(%i: int64[], %c: bool[], %s: float32[2]) {
        %1 = Neg(%s) : float32[2]
        return %c, %1
      }
    %2 = Mul(%0, %x) : float32[2]
    return %2 as "z"
  })");
  model.node(0).SetInput(2, model.graph().inputs()[2]);
  model.node(2).SetInput(1, model.graph().inputs()[2]);
  EXPECT_THAT(model.Names(0), IsEmpty());
  EXPECT_THAT(model.Names(1), IsEmpty());
}

TEST(Provenance, LayoutsFollowTransposesAndReshapes) {
  const Tracked model(R"(onnx graph(%x: float32[2,3,4]) {
    %0 = Abs(%x) : float32[2,3,4]
    %1 = Transpose(%0) {perm = [1, 2, 0]} : float32[3,4,2]
    %2 = Flatten(%1) : float32[3,8]
    return %2 as "z"
  })");
  EXPECT_THAT(model.Names(0), ElementsAre(0, 1));
  EXPECT_THAT(model.Held(0)[1].permutation, ElementsAre(2, 0, 1));
  EXPECT_TRUE(model.Held(1)[1].is_reshaped);
}

}  // namespace
}  // namespace tf2onnx
