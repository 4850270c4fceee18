#include "cli/verify/inputs/generate.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>

#include "cli/verify/compare.h"
#include "cli/verify/inputs/index_ranges.h"
#include "cli/verify/inputs/random_tensor.h"
#include "cli/verify/inputs/size_search.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

using enum Unknown::Kind;
using Sizes = SizeSearch::Result;

// Where the search for the second run's sizes starts. Sizes after the first are often an image's, which layers halve.
struct Guess {
  int64_t leading_size;
  int64_t other_size;
  int64_t element;
};
constexpr std::array<Guess, 6> kGuesses = {{{3, 64, 2}, {3, 16, 1}, {3, 6, 0}, {4, 4, 4}, {3, 256, 2}, {1, 1, 1}}};
constexpr int64_t kSmallSize = 6;
// For functions such as acosh, which have no value on [0, 1).
constexpr std::array<double, 2> kOtherLeastFloats = {1, -1};
constexpr double kMostGeneratedElements = 1 << 28;

class Generator {
 public:
  Generator(const OnnxModel& model, const std::map<std::string, Ints>& given,
            const std::function<Trial(const Feeds&)>& run)
      : model_(model), given_(given), run_(run), unknowns_(model), search_(model, unknowns_) {
    std::vector<std::string> names;
    for (size_t i = 0; i < all().size(); ++i) {
      if (!all()[i].name.empty()) names.push_back(all()[i].name);
      if (given.contains(all()[i].name)) fixed_.insert(i);
    }
    for (const auto& [name, sizes] : given) {
      if (std::ranges::count(names, name) > 0) continue;
      UsageError("no input has a dimension ", Quoted(name), names.empty() ? "" : "; they have ", QuotedList(names));
    }
  }

  GeneratedInputs Generate() && {
    std::vector<Sizes> options;
    // Sizes that the dry run accepts come first, and are tried as they are found.
    for (const Guess& guess : kGuesses) {
      Sizes sizes = search_.Settle({ChoiceOf(guess)}, fixed_);
      // A cost that remains at such sizes is the model's own.
      if (guess.other_size <= kSmallSize) sizes.is_costly = false;
      const auto is_same = [&](const Sizes& option) {
        return option.is_costly == sizes.is_costly && unknowns_.PlanOf(option.choice) == unknowns_.PlanOf(sizes.choice);
      };
      if (std::ranges::any_of(options, is_same)) continue;
      options.push_back(sizes);
      if (IsSound(sizes) && Accept(sizes)) return Finish();
    }
    std::erase_if(options, [](const Sizes& sizes) { return sizes.is_costly; });
    for (const Sizes& sizes : options) {
      if (!IsSound(sizes) && Accept(sizes)) return Finish();
    }
    uses_ranges_ = false;
    for (const Sizes& sizes : options) {
      if (has_ranges_ && Accept(sizes)) return Finish();
    }
    return {{*first_failed_, *first_failed_}};
  }

 private:
  const std::vector<Unknown>& all() const { return unknowns_.all(); }
  static bool IsSound(const Sizes& sizes) { return sizes.unsettled.empty() && !sizes.is_costly; }

  Choice WithGivenSizes(Choice choice, size_t run) const {
    for (const size_t i : fixed_) {
      const Ints& sizes = given_.at(all()[i].name);
      choice[i] = sizes[run % sizes.size()];
    }
    return choice;
  }

  Choice ChoiceOf(const Guess& guess) const {
    Choice choice;
    for (const Unknown& unknown : all()) {
      if (unknown.is_size()) {
        choice.push_back(unknown.kind == kLeadingSize ? guess.leading_size : guess.other_size);
      } else {
        choice.push_back(unknown.kind == kElement ? guess.element : 0);
      }
    }
    return WithGivenSizes(choice, 1);
  }

  // The dimensions that are in use and that the user did not choose, and whose sizes are the same in both.
  std::vector<size_t> Unvaried(const Choice& a, const Choice& b) const {
    std::vector<size_t> same;
    for (size_t i = 0; i < all().size(); ++i) {
      const bool is_declared = model_.values[model_.graph.inputs[all()[i].input]].dims.has_value();
      if (all()[i].is_size() && is_declared && !fixed_.contains(i) && a[i] == b[i]) same.push_back(i);
    }
    return same;
  }

  // Halving keeps sums and multiples as they are, and turns a batch of 3 into 1.
  Sizes SizesOfFirstRun(const Sizes& second) {
    Sizes halved = second;
    for (size_t i = 0; i < all().size(); ++i) {
      if (all()[i].kind != kRank && halved.choice[i] > 1) halved.choice[i] /= 2;
    }
    halved.choice = WithGivenSizes(halved.choice, 0);
    std::optional<Sizes> settled = search_.SettleFully(halved, fixed_);
    Sizes first = settled ? *settled : Sizes{WithGivenSizes(second.choice, 0), second.unsettled};
    if (!settled && first.choice != second.choice) first = search_.Settle(first, fixed_);

    for (const size_t i : Unvaried(first.choice, second.choice)) {
      const int64_t size = second.choice[i];
      for (const int64_t other : {size / 2, size + 1, 2 * size}) {
        if (other == 0 || first.choice[i] != size) continue;
        Sizes varied = first;
        varied.choice[i] = other;
        std::set<size_t> held = fixed_;
        held.insert(i);
        settled = search_.SettleFully(varied, held);
        if (settled && Unvaried(settled->choice, second.choice).size() < Unvaried(first.choice, second.choice).size()) {
          first = *settled;
        }
      }
    }
    return first;
  }

  Feeds FeedsOf(const Sizes& sizes, size_t run) {
    const InputPlan plan = unknowns_.PlanOf(sizes.choice);
    const DryRun dry_run = RunDry(model_, plan, sizes.unsettled);
    std::mt19937 random(run);
    Feeds feeds;
    for (size_t i = 0; i < plan.size(); ++i) {
      const OnnxValue& input = model_.values[model_.graph.inputs[i]];
      const auto& [dims, elements] = plan[i];
      if (!(std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies()) <= kMostGeneratedElements)) {
        UsageError("input ", Quoted(input.name), " is too large to generate; give --data or a smaller --dim");
      }
      if (elements) {
        feeds.push_back(Tensor::FromInts(input.dtype, dims, *elements));
        continue;
      }
      const std::vector<Bounds> ranges = uses_ranges_ ? IndexRangesOf(*dry_run.inputs[i]) : std::vector<Bounds>{};
      has_ranges_ |= !ranges.empty();
      feeds.push_back(ranges.empty() ? RandomData(input.dtype, dims, least_float_, random)
                                     : RandomIndices(input.dtype, dims, ranges, random));
    }
    return feeds;
  }

  Trial Run(const Sizes& sizes, const Feeds& feeds) {
    Trial trial = run_(feeds);
    if (!trial.failure) return trial;
    if (!first_failed_) first_failed_ = feeds;
    if (sizes.unsettled.empty() && result_.warnings.empty()) {
      std::vector<std::string> types;
      for (const Tensor& feed : feeds) types.push_back(TypeText(feed));
      result_.warnings.push_back(absl::StrCat("the model failed on generated inputs that its shapes allow (",
                                              absl::StrJoin(types, ", "), "), so others were used: ", *trial.failure));
    }
    return trial;
  }

  void LookForNumbers(const Sizes& sizes) {
    for (const double least : kOtherLeastFloats) {
      least_float_ = least;
      Feeds feeds = FeedsOf(sizes, 1);
      if (const Trial trial = run_(feeds); trial.failure || !trial.gives_numbers) continue;
      result_.runs[1] = std::move(feeds);
      return;
    }
    least_float_ = 0;
  }

  // Whether every dynamic first dimension is left at 1, although no other input and no given size asks for that.
  bool HasFrozenBatch(const Choice& first, const Choice& second) const {
    for (const int64_t input : model_.graph.inputs) {
      const Ints dims = model_.values[input].dims.value_or(Ints{});
      if (Contains(dims, 1) && dims[0] >= 0) return false;
    }
    if (std::ranges::any_of(fixed_, [&](size_t i) { return second[i] == 1; })) return false;
    const std::vector<size_t> unvaried = Unvaried(first, second);
    bool has_batch = false;
    for (size_t i = 0; i < all().size(); ++i) {
      if (all()[i].kind != kLeadingSize) continue;
      if (second[i] != 1 || std::ranges::count(unvaried, i) == 0) return false;
      has_batch = true;
    }
    return has_batch;
  }

  bool Accept(Sizes second) {
    result_.runs[1] = FeedsOf(second, 1);
    const Trial trial = Run(second, result_.runs[1]);
    if (trial.failure) return false;
    if (!trial.gives_numbers) LookForNumbers(second);

    const Sizes first = SizesOfFirstRun(second);
    result_.runs[0] = FeedsOf(first, 0);
    // A size that the user asked for has to work.
    const bool is_asked_for = WithGivenSizes(second.choice, 0) != second.choice;
    const bool works = is_asked_for || !Run(first, result_.runs[0]).failure;
    if (!works) result_.runs[0] = result_.runs[1];
    const Choice first_choice = works ? first.choice : second.choice;
    // A batch size that was baked in is a fault of the model, which the second run has to show.
    if (HasFrozenBatch(first_choice, second.choice)) {
      for (size_t i = 0; i < all().size(); ++i) {
        if (all()[i].kind == kLeadingSize) second.choice[i] = kGuesses[0].leading_size;
      }
      result_.runs[1] = FeedsOf(second, 1);
    }
    for (const size_t i : Unvaried(first_choice, second.choice)) {
      const Unknown& unknown = all()[i];
      const std::string& input = model_.values[model_.graph.inputs[unknown.input]].name;
      unvaried_.push_back(absl::StrCat(
          unknown.name.empty() ? absl::StrCat(input, "[", unknown.place, "]") : unknown.name, "=", second.choice[i]));
    }
    return true;
  }

  GeneratedInputs Finish() {
    if (!unvaried_.empty()) {
      result_.warnings.push_back(absl::StrCat(
          "the model declares dynamic dimensions for which only one size was found to work: ", QuotedList(unvaried_)));
    }
    return std::move(result_);
  }

  const OnnxModel& model_;
  const std::map<std::string, Ints>& given_;
  const std::function<Trial(const Feeds&)>& run_;
  Unknowns unknowns_;
  SizeSearch search_;
  std::set<size_t> fixed_;
  bool uses_ranges_ = true;
  bool has_ranges_ = false;
  double least_float_ = 0;
  std::optional<Feeds> first_failed_;
  std::vector<std::string> unvaried_;
  GeneratedInputs result_;
};

}  // namespace

GeneratedInputs GenerateInputs(const OnnxModel& model, const std::map<std::string, Ints>& sizes,
                               const std::function<Trial(const Feeds&)>& run) {
  return Generator(model, sizes, run).Generate();
}

}  // namespace tf2onnx::cli
