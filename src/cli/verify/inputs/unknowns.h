#pragma once

#include <bitset>
#include <map>

#include "cli/verify/inputs/dry_run.h"

namespace tf2onnx::cli {

// A number that has to be chosen before inputs can be generated.
struct Unknown {
  enum class Kind : uint8_t {
    kLeadingSize,  // A dynamic first dimension, which is usually the batch.
    kOtherSize,
    kRank,
    kElement,  // Of an input that is itself a shape, an axis or the like.
  };

  Kind kind;
  std::string name{};  // Of a dimension, which all that have the name share.
  size_t input = 0;    // The first that has it,
  size_t place = 0;    // and on which axis or as which element.

  bool is_size() const { return kind == Kind::kLeadingSize || kind == Kind::kOtherSize; }
};

// A value for each unknown.
using Choice = Ints;

// The unknowns of a model's inputs, and which values depend on them.
class Unknowns {
 public:
  static constexpr int64_t kHighestRank = 6;

  explicit Unknowns(const OnnxModel& model);

  const std::vector<Unknown>& all() const { return all_; }
  InputPlan PlanOf(const Choice& choice) const;
  // Those that the values depend on under this choice, each with the fewest inputs that such a value depends on.
  std::map<size_t, size_t> Behind(const Ints& values, const Choice& choice) const;
  // Whether they have the same place in inputs of the same declared shape, as in the caches of a decoder's layers.
  bool AreSiblings(size_t a, size_t b) const;

 private:
  // Inputs share a bit if there are more of them.
  using InputSet = std::bitset<256>;
  struct Input {
    const OnnxValue* declared;
    std::optional<size_t> rank{};
    std::vector<std::optional<size_t>> dims{};
    std::vector<size_t> elements{};
  };

  size_t Add(const Unknown& unknown);
  void AddInput(const OnnxValue& declared, bool gives_sizes);
  void TraceDependence(const OnnxGraph& graph);

  std::vector<Unknown> all_;
  std::map<std::string, size_t> by_name_;
  std::vector<Input> inputs_;
  std::vector<InputSet> dependence_;  // For each value.
};

}  // namespace tf2onnx::cli
