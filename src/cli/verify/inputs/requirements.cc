#include "cli/verify/inputs/requirements.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "cli/verify/inputs/bounds.h"
#include "ir/onnx_ops.h"

namespace tf2onnx::cli {
namespace {

class Checker {
 public:
  explicit Checker(const Node& node) : node_(node) {}

  std::vector<Disagreement> Run() && {
    using Rule = void (Checker::*)();
    static const std::map<std::string_view, Rule> kRules = {{"Attention", &Checker::Attention},
                                                            {"Concat", &Checker::Concat},
                                                            {"Conv", &Checker::Conv},
                                                            {"ConvInteger", &Checker::Conv},
                                                            {"ConvTranspose", &Checker::Conv},
                                                            {"Det", &Checker::Det},
                                                            {"Div", &Checker::Divide},
                                                            {"Einsum", &Checker::Einsum},
                                                            {"Expand", &Checker::Expand},
                                                            {"Gather", &Checker::Gather},
                                                            {"GatherElements", &Checker::ByElements},
                                                            {"GatherND", &Checker::ByCoordinates},
                                                            {"Gemm", &Checker::Gemm},
                                                            {"GridSample", &Checker::GridSample},
                                                            {"GRU", &Checker::Recurrent},
                                                            {"LSTM", &Checker::Recurrent},
                                                            {"MatMul", &Checker::MatMul},
                                                            {"MatMulInteger", &Checker::MatMul},
                                                            {"Mod", &Checker::Divide},
                                                            {"NonMaxSuppression", &Checker::NonMaxSuppression},
                                                            {"Pad", &Checker::Pad},
                                                            {"Reshape", &Checker::Reshape},
                                                            {"ReverseSequence", &Checker::ReverseSequence},
                                                            {"RNN", &Checker::Recurrent},
                                                            {"RotaryEmbedding", &Checker::RotaryEmbedding},
                                                            {"ScatterElements", &Checker::ByElements},
                                                            {"ScatterND", &Checker::ByCoordinates},
                                                            {"SpaceToDepth", &Checker::SpaceToDepth},
                                                            {"Split", &Checker::Split},
                                                            {"Squeeze", &Checker::Squeeze},
                                                            {"TopK", &Checker::TopK}};
    if (std::ranges::any_of(node_.inputs(), [](const Value* x) { return x != nullptr && !x->has_rank(); })) return {};
    if (IsBroadcasting(node_.op()) || node_.Is("LayerNormalization")) {
      for (size_t i = 0; i < node_.inputs().size(); ++i) {
        for (size_t j = 0; j < i && has(i); ++j) Broadcast(in(j).shape(), in(i).shape());
      }
    }
    if (const auto rule = kRules.find(node_.op()); rule != kRules.end()) (this->*rule->second)();
    return std::move(unmet_);
  }

 private:
  bool has(size_t index) const { return node_.input(index) != nullptr; }
  const Value& in(size_t index) const { return *node_.inputs().at(index); }
  int64_t axis() const { return NormalizeAxis(node_.attrs().Int("axis", 0), in(0).rank()); }
  Shape ElementsOf(size_t index) const { return has(index) ? in(index).Elements().value_or(Shape{}) : Shape{}; }

  void Equal(const Dim& a, const Dim& b) {
    if (a.is_static() && b.is_static() && a != b) unmet_.push_back({a.value(), b.value()});
  }
  void AtMost(const Dim& a, const Dim& limit) {
    if ((a - limit).IsAtLeast(1)) Equal(a, limit);
  }
  void Divisible(const Dim& a, const Dim& divisor) {
    if (divisor.IsAtLeast(1)) Equal(a, Dim::CeilDiv(a, divisor) * divisor);
  }
  void Broadcast(const Shape& a, const Shape& b, size_t skipped = 0) {
    for (size_t back = skipped + 1; back <= std::min(a.size(), b.size()); ++back) {
      if (a[a.size() - back] != 1 && b[b.size() - back] != 1) Equal(a[a.size() - back], b[b.size() - back]);
    }
  }
  void ElementsAtMost(const Value& value, const Dim& limit) {
    const std::optional<Bounds> bounds = BoundsOf(value);
    // An input that is itself the index will be drawn to fit.
    if (!bounds || (bounds->assumes_masks && bounds->high <= 1)) return;
    if (std::abs(bounds->high) <= INT32_MAX) AtMost(static_cast<int64_t>(bounds->high), limit);
  }

  void Concat() {
    for (const Value* part : node_.inputs()) {
      for (int64_t i = 0; i < in(0).rank(); ++i) {
        if (i != axis()) Equal(part->dim(i), in(0).dim(i));
      }
    }
  }

  void Split() {
    if (!has(1)) Divisible(in(0).dim(axis()), std::ssize(node_.outputs()));
    const Shape sizes = ElementsOf(1);
    if (!sizes.empty()) Equal(in(0).dim(axis()), std::accumulate(sizes.begin(), sizes.end(), Dim(0)));
  }

  void Squeeze() {
    for (const Dim& squeezed : ElementsOf(1)) {
      if (squeezed.is_static()) Equal(in(0).dim(squeezed.value()), 1);
    }
  }

  void Reshape() {
    if (!in(1).Elements()) return;
    Shape target = ElementsOf(1);
    for (int64_t i = 0; i < std::ssize(target); ++i) {
      if (target[i] == 0 && !node_.attrs().Bool("allowzero", false)) target[i] = in(0).dim(i);
    }
    if (std::erase(target, Dim(-1)) > 0) {
      Divisible(ElementCount(in(0).shape()), ElementCount(target));
    } else {
      Equal(ElementCount(in(0).shape()), ElementCount(target));
    }
  }

  void Expand() { Broadcast(in(0).shape(), ElementsOf(1)); }

  void Pad() {
    if (!has(3)) Equal(in(1).dim(0), 2 * in(0).rank());
  }

  void SpaceToDepth() {
    for (const int64_t i : {2, 3}) Divisible(in(0).dim(i), node_.attrs().Int("blocksize"));
  }

  void Gather() { ElementsAtMost(in(1), in(0).dim(axis()) - 1); }

  void ByElements() {
    Gather();
    for (int64_t i = 0; i < in(0).rank(); ++i) {
      if (i != axis()) AtMost(in(1).dim(i), in(0).dim(i));
      if (has(2)) Equal(in(1).dim(i), in(2).dim(i));
    }
  }

  void ByCoordinates() {
    const int64_t batch_axes = node_.attrs().Int("batch_dims", 0);
    for (int64_t i = 0; i < batch_axes; ++i) Equal(in(0).dim(i), in(1).dim(i));
    AtMost(in(1).dim(-1), in(0).rank() - batch_axes);
    if (!unmet_.empty() || !in(1).dim(-1).is_static()) return;
    const int64_t depth = in(1).dim(-1).value();
    if (depth == 1) ElementsAtMost(in(1), in(0).dim(batch_axes) - 1);
    if (!has(2)) return;
    const int64_t listed = in(1).rank() - 1;
    for (int64_t i = 0; i < in(2).rank(); ++i) {
      Equal(in(2).dim(i), i < listed ? in(1).dim(i) : in(0).dim(i - listed + depth));
    }
  }

  void TopK() {
    for (const Dim& k : ElementsOf(1)) AtMost(k, in(0).dim(node_.attrs().Int("axis", -1)));
  }

  void Divide() {
    if (!IsFloat(in(1).dtype()) && std::ranges::count(ElementsOf(1), Dim(0)) > 0) Equal(0, 1);
  }

  void MatMul() {
    Equal(in(0).dim(-1), in(1).dim(in(1).rank() == 1 ? 0 : -2));
    Broadcast(in(0).shape(), in(1).shape(), 2);
  }

  void Gemm() {
    const int64_t rows = node_.attrs().Int("transA", 0);
    const int64_t inner = node_.attrs().Int("transB", 0);
    Equal(in(0).dim(1 - rows), in(1).dim(inner));
    if (!has(2)) return;
    if (in(2).rank() > 0 && in(2).dim(-1) != 1) Equal(in(2).dim(-1), in(1).dim(1 - inner));
    if (in(2).rank() > 1 && in(2).dim(0) != 1) Equal(in(2).dim(0), in(0).dim(rows));
  }

  void Einsum() {
    const std::string& equation = node_.attrs().String("equation");
    const std::vector<std::string> terms = absl::StrSplit(equation.substr(0, equation.find('-')), ',');
    std::map<char, Dim> sizes;
    for (size_t operand = 0; operand < terms.size(); ++operand) {
      const std::string& term = terms[operand];
      for (size_t i = 0; i < term.size(); ++i) {
        if (term[i] == '.' || term[i] == ' ') continue;
        const Dim& size = in(operand).dim(static_cast<int64_t>(i) - (i > term.find('.') ? std::ssize(term) : 0));
        if (size != 1) Equal(size, sizes.try_emplace(term[i], size).first->second);
      }
    }
  }

  void Det() { Equal(in(0).dim(-1), in(0).dim(-2)); }

  void Conv() {
    Equal(in(0).dim(1), node_.Is("ConvTranspose") ? in(1).dim(0) : in(1).dim(1) * node_.attrs().Int("group", 1));
    const Ints kernel = node_.attrs().IntList("kernel_shape", {});
    for (int64_t i = 0; i < std::ssize(kernel); ++i) Equal(in(1).dim(i + 2), kernel[i]);
  }

  void GridSample() { Equal(in(0).dim(0), in(1).dim(0)); }

  void NonMaxSuppression() {
    Equal(in(0).dim(0), in(1).dim(0));
    Equal(in(0).dim(1), in(1).dim(2));
  }

  void Lengths(const Value& lengths, const Dim& batch, const Dim& steps) {
    Equal(lengths.dim(0), batch);
    ElementsAtMost(lengths, steps);
  }

  void ReverseSequence() {
    Lengths(in(1), in(0).dim(node_.attrs().Int("batch_axis", 1)), in(0).dim(node_.attrs().Int("time_axis", 0)));
  }

  void Recurrent() {
    const int64_t time = node_.attrs().Int("layout", 0);
    Equal(in(0).dim(2), in(1).dim(2));
    if (has(4)) Lengths(in(4), in(0).dim(1 - time), in(0).dim(time));
    for (const size_t state : {5, 6}) {
      if (has(state)) Equal(in(state).dim(1 - time), in(0).dim(1 - time));
    }
  }

  // The operands are queries, keys, values, a mask, past keys and past values. All count their tokens on axis -2.
  void Attention() {
    for (const size_t i : {1, 2, 4, 5}) {
      if (has(i)) Equal(in(i).dim(0), in(0).dim(0));
    }
    Equal(in(1).dim(-2), in(2).dim(-2));
    if (has(4) && has(5)) Equal(in(4).dim(-2), in(5).dim(-2));
    if (!has(3)) return;
    const Dim keys = in(1).dim(-2) + (has(4) ? in(4).dim(-2) : 0);
    Broadcast(in(3).shape(), {in(0).dim(0), 1, in(0).dim(-2), keys});
  }

  // The operands are the data, cosines, sines, and any positions to look those up by.
  void RotaryEmbedding() {
    const Value& by_token = in(has(3) ? 3 : 1);
    Equal(by_token.dim(0), in(0).dim(0));
    Equal(by_token.dim(1), in(0).dim(-2));
    if (has(3)) ElementsAtMost(in(3), in(1).dim(0) - 1);
  }

  const Node& node_;
  std::vector<Disagreement> unmet_;
};

}  // namespace

std::vector<Disagreement> UnmetRequirements(const Node& node) { return Checker(node).Run(); }

}  // namespace tf2onnx::cli
