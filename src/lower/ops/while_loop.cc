// While. Its counters give a trip count where they can, and the lists that it fills become scan outputs.

#include <algorithm>

#include "ir/onnx_ops.h"
#include "lower/registry.h"
#include "lower/shared/counts.h"
#include "lower/shared/regions.h"

namespace tf2onnx {
namespace {

constexpr size_t kCondition = 0;
constexpr size_t kBody = 1;
constexpr std::string_view kCounterOp = "internal.Counter";

// What the body adds to a piece of state in every step, or zero if it is not an integer that changes that way.
int64_t IncrementOf(const Graph& body, size_t index) {
  const Value* input = body.inputs()[index];
  const Node* update = body.outputs()[index]->producer();
  if (!update || (input->dtype() != DType::kInt32 && input->dtype() != DType::kInt64)) return 0;
  const bool is_sum = update->Is("Add") || update->Is("AddV2");
  if (update->inputs().size() != 2 || (!is_sum && !update->Is("Sub"))) return 0;
  for (const size_t side : {0, 1}) {
    const Value* amount = update->input(1 - side);
    if (update->input(side) != input || (side == 1 && !is_sum) || !amount->constant() || amount->rank() != 0) continue;
    const int64_t increment = amount->constant()->ToInts()[0];
    if (increment > INT32_MIN && increment < INT32_MAX) return is_sum ? increment : -increment;
  }
  return 0;
}

// The node that writes to a list in every step, if the loop does nothing else with the list.
const Node* OnlyWriteOf(const Node& loop, size_t index) {
  const Graph& body = loop.region(kBody);
  const Value* input = body.inputs()[index];
  const Value* output = body.outputs()[index];
  const Node* write = output->producer();
  const bool is_write = write && (write->Is("TensorListSetItem") || write->Is("TensorListPushBack"));
  const bool is_private =
      input->HasOneUse() && output->HasOneUse() && loop.region(kCondition).inputs()[index]->uses().empty();
  return is_write && is_private && write->input(0) == input ? write : nullptr;
}

// Stacking a list proves that its elements have one shape.
bool IsOnlyStacked(const Value& list) {
  bool is_stacked = false;
  for (const Use& use : list.uses()) {
    if (use.user->Is("TensorListLength")) continue;
    if (use.user->graph() != list.graph()) return false;
    const Node* range = use.user->Is("TensorListGather") ? use.user->input(1)->ProducerIf("Range") : nullptr;
    const Node* length = range ? range->input(1)->ProducerIf("TensorListLength") : nullptr;
    const bool gathers_all = length && length->input(0) == &list && range->input(0)->ConstantScalar() == 0 &&
                             range->input(2)->ConstantScalar() == 1;
    if (!gathers_all && !use.user->Is("TensorListStack")) return false;
    is_stacked = true;
  }
  return is_stacked;
}

// Whether `value` is computed from a stand-in for a counter. Those are newer than `first_value`.
bool DependsOnCounter(const Value* value, size_t first_value) {
  std::vector<bool> is_seen(value->graph()->NextValueId() - first_value);
  for (std::vector<const Value*> pending = {value}; !pending.empty();) {
    const Value* next = pending.back();
    pending.pop_back();
    if (!next || next->id() < first_value || !next->producer() || is_seen[next->id() - first_value]) continue;
    is_seen[next->id() - first_value] = true;
    const Node* node = next->producer();
    if (node->Is(kCounterOp) || !node->regions().empty() || IsRandom(node->op())) return true;
    pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
  }
  return false;
}

// One piece of TensorFlow's loop state.
struct Slot {
  enum class Role : uint8_t {
    kCarried,   // ONNX loop state.
    kCounter,   // Computed from the iteration number.
    kScanned,   // A list whose writes are a scan output.
    kLastItem,  // A list of one element, which is carried as a tensor.
  };

  Value* initial;
  Crossing crossing;
  Role role = Role::kCarried;
  int64_t increment = 0;
  // For the last two roles.
  const Node* write = nullptr;
  bool writes_in_order = false;
  Type item{};
};

class WhileLowering {
 public:
  explicit WhileLowering(OpContext& op) : op_(op), b_(op.builder()), node_(op.node()) {
    const size_t count = op.inputs().size();
    if (node_.region(kCondition).inputs().size() != count || node_.region(kCondition).outputs().size() != 1 ||
        node_.region(kBody).inputs().size() != count || node_.region(kBody).outputs().size() != count ||
        node_.outputs().size() != count) {
      Refuse("its functions do not match its ", count, " pieces of state");
    }
    for (size_t i = 0; i < count; ++i) {
      Value* initial = op.inputs()[i];
      const bool is_scalar = initial->has_rank() && initial->rank() == 0;
      slots_.push_back({.initial = initial,
                        .crossing = Crossing(initial, b_.graph()),
                        .increment = is_scalar ? IncrementOf(node_.region(kBody), i) : 0});
    }
  }

  Values Lower() {
    trips_ = TripCount();
    Value* condition = trips_ ? nullptr : Condition(b_, op_.inputs());
    if ((trips_ ? trips_ : condition)->ConstantScalar() == 0) return op_.inputs();
    for (size_t i = 0; i < slots_.size(); ++i) AssignRole(i);

    // Builder::Loop settles the types of tensors. What is assumed of lists is settled here.
    Values outputs;
    do {
      must_rebuild_ = false;
      Values initial;
      for (const Slot& slot : slots_) {
        if (slot.role == Slot::Role::kCarried) Crossing::Pack(b_, slot.initial, initial);
        if (slot.role == Slot::Role::kLastItem) initial.push_back(DeclaredZeros(b_, ListOf(slot.initial)));
      }
      state_count_ = initial.size();
      first_varying_symbol_ = Dim::NextSymbolId();
      outputs = b_.Loop(trips_, condition, initial, [&](Builder& inner, Value* iteration, const Values& state) {
        return Step(inner, iteration, state);
      });
    } while (Revise());
    return Results(outputs);
  }

 private:
  Value* Condition(Builder& b, const Values& state) const { return Truth(b, op_.LowerRegion(kCondition, b, state)[0]); }

  // Null unless the condition only compares counters with limits that the loop does not change.
  Value* TripCount() {
    const size_t first_value = b_.graph().NextValueId();
    Values probes = op_.inputs();
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (node_.region(kCondition).inputs()[i]->uses().empty()) continue;
      if (slots_[i].increment == 0) return nullptr;
      probes[i] = b_.Opaque(kCounterOp, {}, {{"slot", static_cast<int64_t>(i)}}, {probes[i]->type()})->output();
    }
    Value* trips = nullptr;
    for (Values terms = {Condition(b_, probes)}; !terms.empty();) {
      const Node* term = terms.back()->producer();
      terms.pop_back();
      if (term && term->Is("And")) {
        terms.insert(terms.end(), term->inputs().begin(), term->inputs().end());
        continue;
      }
      Value* bound = term ? TripsWhile(*term, first_value) : nullptr;
      if (bound == nullptr) return nullptr;
      trips = trips ? SmallerCount(b_, trips, bound) : bound;
    }
    signed_trips_ = trips;
    return LargerCount(b_, trips, b_.Int(0));
  }

  // For how many steps a comparison holds. May be negative.
  Value* TripsWhile(const Node& comparison, size_t first_value) {
    const bool is_less = comparison.op().starts_with("Less");
    if (!is_less && !comparison.op().starts_with("Greater")) return nullptr;
    for (const size_t side : {0, 1}) {
      const Node* counter = WithoutIndexCasts(comparison.input(side))->ProducerIf(kCounterOp);
      Value* limit = comparison.input(1 - side);
      if (!counter || counter->output()->id() < first_value || DependsOnCounter(limit, first_value)) continue;
      const Slot& slot = slots_[counter->attrs().Int("slot")];
      const bool rises = slot.increment > 0;
      if (rises != (is_less == (side == 0))) continue;
      Value* start = AsCount(b_, slot.initial);
      Value* distance = rises ? b_.Sub(AsCount(b_, limit), start) : b_.Sub(start, AsCount(b_, limit));
      if (comparison.op().ends_with("OrEqual")) distance = b_.Add(distance, 1);
      // Truncation differs from rounding down only where there are no trips either way.
      const int64_t stride = std::abs(slot.increment);
      return b_.Div(b_.Add(distance, stride - 1), stride);
    }
    return nullptr;
  }

  void AssignRole(size_t index) {
    Slot& slot = slots_[index];
    if (trips_ && slot.increment != 0) slot.role = Slot::Role::kCounter;
    slot.write = IsList(slot.initial) ? OnlyWriteOf(node_, index) : nullptr;
    if (slot.write == nullptr) return;
    List list = ListOf(slot.initial);
    if (list.sequence) return;
    if (slot.write->Is("TensorListPushBack")) {
      slot.writes_in_order = list.is_blank && list.size->ConstantScalar() == 0;
      if (slot.writes_in_order) slot.role = Slot::Role::kScanned;
      return;
    }

    // What a later Stack declares holds already, and decides the shape after zero iterations.
    const Value& result = *node_.output(index);
    bool knows_declarations = true;
    for (const Use& use : result.uses()) {
      if (!use.user->Is("TensorListStack") || use.user->graph() != node_.graph()) continue;
      const Tensor* element_shape = use.user->input(1)->constant();
      if (element_shape) list = Declared(b_, list, b_.Constant(*element_shape));
      knows_declarations &= element_shape != nullptr;
    }
    slot.initial = MakeList(b_, list);

    const Value* position = slot.write->input(1);
    const bool is_state = !position->producer() && position->graph() == &node_.region(kBody) && !position->constant();
    const Slot* counter = is_state ? &slots_[position->index()] : nullptr;
    slot.writes_in_order = counter && counter->increment == 1 && counter->initial->ConstantScalar() == 0;
    const bool keeps_last = list.is_blank && !list.is_ragged && position->ConstantScalar() == 0 &&
                            list.size->ConstantScalar() == 1 && IsOnlyStacked(result) && knows_declarations;
    slot.role = keeps_last ? Slot::Role::kLastItem : Slot::Role::kScanned;
  }

  static Value* CounterAt(Builder& b, const Slot& slot, Value* iteration) {
    return b.Add(b.Cast(b.Mul(iteration, slot.increment), slot.initial->dtype()), slot.initial);
  }

  LoopStep Step(Builder& b, Value* iteration, const Values& state) {
    std::span<Value* const> packed = state;
    Values arguments;
    for (const Slot& slot : slots_) {
      if (slot.role == Slot::Role::kLastItem) packed = packed.subspan(1);
      arguments.push_back(slot.role == Slot::Role::kCarried   ? slot.crossing.Unpack(b, packed)
                          : slot.role == Slot::Role::kCounter ? CounterAt(b, slot, iteration)
                                                              : MakeRecorder(b));
    }
    const Values results = op_.LowerRegion(kBody, b, arguments);

    LoopStep step{.state = {}, .keep_going = trips_ ? nullptr : Condition(b, results)};
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (slot.role == Slot::Role::kCounter) continue;
      if (slot.role == Slot::Role::kCarried) {
        must_rebuild_ |= slot.crossing.Widen(results[i]);
        Crossing::Pack(b, results[i], step.state);
        continue;
      }
      const RecordedWrite write = RecordedWriteOf(results[i]).value();
      const std::optional<Shape> declared = DeclaredShape(ListOf(slot.initial));
      Value* item = declared ? b.Assume(write.item, *declared) : write.item;
      slot.item = item->type();
      (slot.role == Slot::Role::kScanned ? step.scans : step.state).push_back(item);
      if (slot.role == Slot::Role::kScanned && !slot.writes_in_order) step.scans.push_back(write.index);
    }
    return step;
  }

  // Gives up the scans whose steps may differ in shape, and returns whether the loop must be built again.
  bool Revise() {
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (slot.role != Slot::Role::kScanned) continue;
      List list = ListOf(slot.initial);
      const auto varies = [&](const Dim& dim) { return dim.UsesSymbolSince(first_varying_symbol_); };
      const bool is_uniform = (slot.item.shape && std::ranges::none_of(*slot.item.shape, varies)) ||
                              (slot.writes_in_order && IsOnlyStacked(*node_.output(i)));
      if (list.is_blank ? is_uniform && !list.is_ragged : StacksWith(list, slot.item)) continue;
      // Only the write tells what a list of ragged rows holds.
      list.element.dtype = slot.item.dtype;
      slot.initial = MakeList(b_, list);
      slot.role = Slot::Role::kCarried;
      slot.crossing = Crossing(slot.initial, b_.graph());
      must_rebuild_ = true;
    }
    return must_rebuild_;
  }

  Type ItemType(const Slot& slot) const {
    Type type = slot.item;
    if (!type.shape) return type;
    for (Dim& dim : *type.shape) dim = dim.UsesSymbolSince(first_varying_symbol_) ? Dim::Unknown() : dim;
    return type;
  }

  Value* ScannedList(const Slot& slot, Value* rows, Value* positions) {
    List list = ListOf(slot.initial);
    const bool grows =
        slot.write->Is("TensorListPushBack") || slot.write->attrs().Bool("resize_if_index_out_of_bounds", false);
    if (!list.is_blank) return MakeList(b_, WithMoreRows(b_, list, rows, positions, grows));
    // A list's size is never negative.
    if (trips_ && !positions && (IsSameCount(list.size, trips_) || IsSameCount(list.size, signed_trips_))) {
      list.size = b_.DimOf(rows, 0);
    }
    list = WithRows(b_, list, rows, positions, grows);
    list.element = Refined(ItemType(slot), list.element);
    return MakeList(b_, list);
  }

  Values Results(const Values& outputs) {
    std::span<Value* const> packed = outputs;
    auto scan = outputs.begin() + static_cast<ptrdiff_t>(state_count_);
    Values results;
    for (const Slot& slot : slots_) {
      if (slot.role == Slot::Role::kCarried) {
        results.push_back(slot.crossing.Unpack(b_, packed));
      } else if (slot.role == Slot::Role::kCounter) {
        results.push_back(CounterAt(b_, slot, trips_));
      } else if (slot.role == Slot::Role::kScanned) {
        Value* rows = *scan++;
        results.push_back(ScannedList(slot, rows, slot.writes_in_order ? nullptr : *scan++));
      } else {
        // After zero iterations, TensorFlow can stack the list only if its shape is declared, as the item's was.
        const Type type = ItemType(slot);
        Value* item = type.shape ? b_.Assume(packed.front(), *type.shape) : packed.front();
        packed = packed.subspan(1);
        results.push_back(MakeList(b_, WithItem(b_, ListOf(slot.initial), b_.Int(0), item)));
      }
    }
    return results;
  }

  OpContext& op_;
  Builder& b_;
  const Node& node_;
  std::vector<Slot> slots_;
  Value* trips_ = nullptr;
  Value* signed_trips_ = nullptr;
  size_t state_count_ = 0;
  uint64_t first_varying_symbol_ = 0;
  bool must_rebuild_ = false;
};

}  // namespace

void RegisterWhileLoopOps(Registry& registry) {
  registry.Add({"While", "StatelessWhile"}, [](OpContext& op) { return WhileLowering(op).Lower(); })
      .AnyType()
      .Limits("A list that the loop both reads and writes, or whose elements differ in shape, needs opset 13.");
}

}  // namespace tf2onnx
