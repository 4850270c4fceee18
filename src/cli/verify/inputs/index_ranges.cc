#include "cli/verify/inputs/index_ranges.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ir/onnx_ops.h"

namespace tf2onnx::cli {
namespace {

constexpr Bounds kDivisors = {1, 9};

// A value that holds elements of the input.
struct Carrier {
  const Value* value;
  Bounds offset{};  // What has been added to them.
  bool keeps_shape = true;
};

std::optional<double> SizeOf(const Value& value, int64_t axis) {
  if (!value.has_rank() || axis < -value.rank() || axis >= value.rank() || !value.dim(axis).is_static()) {
    return std::nullopt;
  }
  return static_cast<double>(value.dim(axis).value());
}

// Of the other operand of a binary op, if no input affects them.
std::optional<Bounds> PartnerBounds(const Use& use) {
  if (use.user->inputs().size() != 2) return std::nullopt;
  const std::optional<Bounds> bounds = BoundsOf(*use.user->input(1 - use.index));
  return bounds && !bounds->assumes_masks ? bounds : std::nullopt;
}

std::optional<Carrier> CarriedThrough(const Use& use, Carrier carrier) {
  const Node& node = *use.user;
  if (node.Is("Add") || (node.Is("Sub") && use.index == 0)) {
    const std::optional<Bounds> term = PartnerBounds(use);
    if (!term || !IsInteger(carrier.value->dtype())) return std::nullopt;
    carrier.offset.low += node.Is("Add") ? term->low : -term->high;
    carrier.offset.high += node.Is("Add") ? term->high : -term->low;
    return carrier;
  }
  if (node.Is("Cast")) return node.output()->dtype() != DType::kBool ? std::optional(carrier) : std::nullopt;
  if (node.Is("Identity") || node.Is("Min") || node.Is("Max") || (node.Is("Where") && use.index > 0) ||
      (node.Is("Clip") && use.index == 0)) {
    return carrier;
  }
  carrier.keeps_shape = false;
  const bool moves = HasTrait(node, OpTrait::kReshapes) || HasTrait(node, OpTrait::kRearranges) || node.Is("Pad") ||
                     node.Is("Compress") || node.Is("ReverseSequence") || node.Is("Unique");
  return node.Is("Concat") || (moves && use.index == 0) ? std::optional(carrier) : std::nullopt;
}

class RangeFinder {
 public:
  std::vector<Bounds> Find(const Value& input) && {
    std::vector<Carrier> pending = {{&input}};
    std::set<const Value*> seen;
    while (!pending.empty()) {
      carrier_ = pending.back();
      pending.pop_back();
      for (const Use& use : carrier_.value->uses()) {
        if (IsInteger(carrier_.value->dtype()) || use.user->Is("OneHot")) {
          FindLimits(*use.user, use.index);
          FindHints(use);
        }
        std::optional<Carrier> next = CarriedThrough(use, carrier_);
        for (size_t i = 0; next && i < (use.user->Is("Split") ? use.user->outputs().size() : 1); ++i) {
          next->value = use.user->output(i);
          if (seen.insert(next->value).second) pending.push_back(*next);
        }
      }
    }
    if (limits_.empty() && hint_) limits_.push_back(*hint_);
    // An image may be compared with 0 too, but is read in other ways as well.
    if (limits_.empty() && is_mask_ && input.HasOneUse()) limits_.push_back({0, 1});
    for (Bounds& limit : limits_) {
      limit.low = std::max(limit.low, is_divisor_ ? 1.0 : LowestOf(input.dtype()));
      limit.high = std::max(limit.low, std::min({limit.high, HighestOf(input.dtype()), double{INT32_MAX}}));
    }
    return limits_;
  }

 private:
  // An index that is shifted up stays at 0 or more, although the table may have rows before it.
  Bounds OfInput(const Bounds& carried) const {
    return {std::max(carried.low - carrier_.offset.low, std::min(carried.low, 0.0)),
            carried.high - carrier_.offset.high};
  }

  void Limit(const Bounds& carried, size_t position = 0, size_t positions = 1) {
    if (limits_.size() <= 1)
      limits_.resize(positions, limits_.empty() ? Bounds{-INFINITY, INFINITY} : Bounds(limits_[0]));
    const Bounds bounds = OfInput(carried);
    for (size_t i = 0; i < limits_.size(); ++i) {
      if (positions == limits_.size() && i != position) continue;
      limits_[i] = {std::max(limits_[i].low, bounds.low), std::min(limits_[i].high, bounds.high)};
    }
  }

  void LimitToIndices(const Value& table, int64_t axis, size_t position = 0, size_t positions = 1) {
    if (const std::optional<double> size = SizeOf(table, axis)) Limit({0, *size - 1}, position, positions);
  }

  void LimitToLengths(const Value& sequence, int64_t axis) {
    if (const std::optional<double> size = SizeOf(sequence, axis)) Limit({1, *size});
  }

  // Outside these, the node fails or has no effect.
  void FindLimits(const Node& node, int operand) {
    const Attrs& attrs = node.attrs();
    if (operand == 1 && (node.Is("Gather") || node.Is("GatherElements") || node.Is("ScatterElements"))) {
      LimitToIndices(*node.input(0), attrs.Int("axis", 0));
    } else if (operand == 1 && (node.Is("GatherND") || node.Is("ScatterND"))) {
      const auto depth = static_cast<size_t>(SizeOf(*node.input(1), -1).value_or(0));
      for (size_t i = 0; i < depth && node.input(0)->has_rank() && i < node.input(0)->shape().size(); ++i) {
        const int64_t axis = attrs.Int("batch_dims", 0) + static_cast<int64_t>(i);
        LimitToIndices(*node.input(0), axis, carrier_.keeps_shape ? i : 0, carrier_.keeps_shape ? depth : 1);
      }
    } else if (operand == 0 && node.Is("OneHot")) {
      LimitToIndices(*node.output(), attrs.Int("axis", -1));
    } else if (operand == 3 && node.Is("RotaryEmbedding")) {
      LimitToIndices(*node.input(1), 0);
    } else if (operand == 1 && node.Is("ReverseSequence")) {
      LimitToLengths(*node.input(0), attrs.Int("time_axis", 0));
    } else if (operand == 4 && HasTrait(node, OpTrait::kRecurrent)) {
      LimitToLengths(*node.input(0), attrs.Int("layout", 0));
    }
  }

  void Hint(const Bounds& carried) {
    const Bounds bounds = OfInput(carried);
    hint_ = hint_ ? Bounds{std::min(hint_->low, bounds.low), std::max(hint_->high, bounds.high)} : bounds;
  }

  // Any value is valid here, but these make a difference.
  void FindHints(const Use& use) {
    const Node& node = *use.user;
    const std::optional<Bounds> partner = PartnerBounds(use);
    const bool meets_range = partner && partner->low == 0 && partner->high > 1;
    if (use.index == 1 && (node.Is("Div") || node.Is("Mod"))) {
      is_divisor_ = true;
      Hint(kDivisors);
    } else if (node.Is("Mod") && partner && partner->low > 1) {
      Hint({0, partner->low - 1});
    } else if (node.Is("Equal") && meets_range) {
      Hint(*partner);  // A one-hot encoding.
    } else if (HasTrait(node, OpTrait::kInequality) && meets_range) {
      Hint({1, partner->high + 1});  // A mask from lengths.
    } else if ((node.Is("Cast") && node.output()->dtype() == DType::kBool) ||
               (node.Is("Equal") && partner && partner->low == 0 && partner->high == 0)) {
      is_mask_ = true;
    } else if (const Ints keys = node.attrs().IntList("keys_int64s", {}); !keys.empty()) {
      const auto [low, high] = std::ranges::minmax(keys);
      if (low >= INT32_MIN && high <= INT32_MAX) Hint({static_cast<double>(low), static_cast<double>(high)});
    }
  }

  Carrier carrier_{};
  std::vector<Bounds> limits_;
  std::optional<Bounds> hint_;
  bool is_mask_ = false;
  bool is_divisor_ = false;
};

}  // namespace

std::vector<Bounds> IndexRangesOf(const Value& input) {
  return IsInteger(input.dtype()) || IsFloat(input.dtype()) ? RangeFinder().Find(input) : std::vector<Bounds>{};
}

}  // namespace tf2onnx::cli
