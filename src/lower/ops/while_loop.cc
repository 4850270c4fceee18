// While. Its counters give a trip count where they can, and the lists that it fills become scan outputs.

#include <algorithm>

#include "builder/chunks.h"
#include "lower/registry.h"
#include "lower/shared/counts.h"
#include "lower/shared/indexing.h"
#include "lower/shared/list_lookback.h"
#include "lower/shared/list_recorder.h"
#include "lower/shared/list_uses.h"
#include "lower/shared/regions.h"
#include "lower/shared/trip_count.h"

namespace tf2onnx {
namespace {

constexpr size_t kCondition = 0;
constexpr size_t kBody = 1;

void Append(Values& values, const Values& more) { values.insert(values.end(), more.begin(), more.end()); }

// `blank` with the chunks as its elements. `item` describes what was appended.
List ListOfChunks(Builder& b, List blank, Value* chunks, Type item) {
  if (item.shape) item.shape->at(0) = Dim::Unknown();
  blank.element = std::move(item);
  blank.size = b.Op("SequenceLength", {chunks});
  blank.is_blank = false;
  blank.items.clear();
  blank.sequence = chunks;
  return blank;
}

// One piece of TensorFlow's loop state.
struct Slot {
  enum class Role : uint8_t {
    kCarried,   // ONNX loop state.
    kCounter,   // Computed from the iteration number.
    kScanned,   // A list whose writes are a scan output.
    kLastItem,  // A list of one element, which is carried as a tensor.
    kChunked,   // A list of uneven elements that is only concatenated, which is carried as a few merged pieces.
  };

  Value* initial;
  Crossing crossing;
  Crossing widened = crossing;  // Takes over when the loop is built again, since the layout of the state may change.
  Role role = Role::kCarried;
  int64_t increment = 0;
  // For the last three roles.
  LoopWrite filling{};
  bool writes_in_order = false;
  Type item{};
  Ints filler_dims{};  // Of what a conditional write scans in the steps that skip it.
  bool has_filler_dims = false;
  std::optional<Lookback> lookback{};  // Of a scanned list that the loop also reads.
  Value* model_item = nullptr;         // What is written must have its shape, since the two are stacked later.

  bool is_recorded() const { return role != Role::kCarried && role != Role::kCounter; }
  bool carries_size() const { return is_recorded() && (filling.is_measured || filling.is_conditional); }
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
    Ints increments;
    for (const Slot& slot : slots_) increments.push_back(slot.increment);
    signed_trips_ = SignedTripCount(op_, kCondition, increments);
    trips_ = signed_trips_ ? LargerCount(b_, signed_trips_, b_.Int(0)) : nullptr;
    Value* condition = trips_ ? nullptr : Condition(b_, op_.inputs());
    if ((trips_ ? trips_ : condition)->ConstantScalar() == 0) return op_.inputs();
    for (size_t i = 0; i < slots_.size(); ++i) AssignRole(i);

    // Builder::Loop settles the types of tensors. What is assumed of lists is settled here.
    Values outputs;
    do {
      must_rebuild_ = false;
      Values initial;
      for (const Slot& slot : slots_) {
        if (slot.role == Slot::Role::kCarried) slot.crossing.Pack(b_, slot.initial, initial);
        if (slot.carries_size()) initial.push_back(ListOf(slot.initial).size);
        if (slot.role == Slot::Role::kLastItem) initial.push_back(DeclaredZeros(b_, ListOf(slot.initial)));
        if (slot.role == Slot::Role::kChunked)
          initial.push_back(AsSequence(b_, BlankList(slot.item.dtype, b_.Int(0))).sequence);
        if (!slot.lookback) continue;
        Value* base = slots_[slot.filling.base].initial;
        Append(initial, slot.lookback->InitialState(b_, IsList(base) ? ListOf(base).size : base));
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

  void AssignRole(size_t index) {
    Slot& slot = slots_[index];
    if (trips_ && slot.increment != 0) slot.role = Slot::Role::kCounter;
    const std::optional<LoopWrite> filling =
        IsList(slot.initial) ? OnlyWriteOf(node_.region(kCondition), node_.region(kBody), index) : std::nullopt;
    if (!filling) return;
    slot.filling = *filling;
    List list = ListOf(slot.initial);
    if (list.sequence || (filling->is_conditional && list.is_ragged)) return;
    if (!filling->reads.empty()) {
      if (!Lookback::Suits(list)) return;
      slot.lookback.emplace(b_, list, *filling);
      if (IsOnlyStacked(*node_.output(index))) slot.model_item = ItemThatStays(list, *filling);
      slot.role = Slot::Role::kScanned;
    }
    const bool appends_to_nothing = filling->Appends() && list.is_blank && list.size->ConstantScalar() == 0;
    if (filling->write->Is("TensorListPushBack")) {
      slot.writes_in_order = appends_to_nothing;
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

    const Value* position = filling->write->input(1);
    const bool is_state = !position->producer() && position->graph() == &node_.region(kBody) && !position->constant();
    const Slot* counter = is_state ? &slots_[position->index()] : nullptr;
    const bool counts_steps = counter && counter->increment == 1 && counter->initial->ConstantScalar() == 0;
    slot.writes_in_order = appends_to_nothing || (counts_steps && !filling->is_conditional);
    const bool keeps_last = list.is_blank && !list.is_ragged && position->ConstantScalar() == 0 &&
                            list.size->ConstantScalar() == 1 && IsOnlyStacked(result) && knows_declarations &&
                            !filling->is_conditional;
    slot.role = keeps_last ? Slot::Role::kLastItem : Slot::Role::kScanned;
  }

  // An element of the initial list that the loop never overwrites, or null.
  Value* ItemThatStays(const List& list, const LoopWrite& filling) const {
    const std::optional<double> start = slots_[filling.base].initial->ConstantScalar();
    for (int64_t i = 0; i < std::ssize(list.items); ++i) {
      const bool is_behind =
          start && (static_cast<double>(i - filling.offset) - *start) * static_cast<double>(filling.stride) < 0;
      if (list.items[i] != nullptr && (filling.Appends() || is_behind)) return list.items[i];
    }
    return nullptr;
  }

  static Value* CounterAt(Builder& b, const Slot& slot, Value* iteration) {
    return b.Add(b.Cast(b.Mul(iteration, slot.increment), slot.initial->dtype()), slot.initial);
  }

  LoopStep Step(Builder& b, Value* iteration, const Values& state) {
    std::span<Value* const> packed = state;
    Values arguments;
    Values contents(slots_.size());
    std::vector<std::span<Value* const>> recent(slots_.size());
    for (const Slot& slot : slots_) {
      if (!slot.is_recorded()) {
        const bool is_counter = slot.role == Slot::Role::kCounter;
        arguments.push_back(is_counter ? CounterAt(b, slot, iteration) : slot.crossing.Unpack(b, packed));
        continue;
      }
      RecordedWrite nothing = {.size = slot.carries_size() ? Take(packed) : nullptr};
      if (slot.filling.is_conditional) {
        nothing.item = b.Fill(slot.filler_dims, ListOf(slot.initial).element.dtype, 0);
        nothing.index = b.Int(0);
        nothing.happened = b.Scalar(DType::kBool, 0);
      }
      if (slot.role != Slot::Role::kScanned) contents[arguments.size()] = Take(packed);
      if (slot.lookback) recent[arguments.size()] = Take(packed, slot.lookback->state_size());
      arguments.push_back(MakeRecorder(b, nothing));
    }
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Slot& slot = slots_[i];
      if (!slot.lookback) continue;
      RecordedWrite nothing = RecordedWriteOf(arguments[i]).value();
      nothing.answers =
          slot.lookback->Answers(b, slot.filling.base == i ? nothing.size : arguments[slot.filling.base], recent[i]);
      arguments[i] = MakeRecorder(b, nothing);
    }
    const Values results = op_.LowerRegion(kBody, b, arguments);

    LoopStep step{.state = {}, .keep_going = trips_ ? nullptr : Condition(b, results)};
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      if (slot.role == Slot::Role::kCounter) continue;
      if (slot.role == Slot::Role::kCarried) {
        must_rebuild_ |= slot.widened.Widen(results[i]);
        slot.crossing.Pack(b, results[i], step.state);
        continue;
      }
      const RecordedWrite write = RecordedWriteOf(results[i]).value();
      if (slot.carries_size()) step.state.push_back(write.size);
      Value* item = ItemOf(b, slot, write);
      if (slot.role == Slot::Role::kLastItem) step.state.push_back(item);
      if (slot.role == Slot::Role::kChunked) step.state.push_back(WithChunk(b, contents[i], iteration, item));
      if (slot.role != Slot::Role::kScanned) continue;
      if (slot.lookback) Append(step.state, slot.lookback->NextState(item, recent[i]));
      step.scans.push_back(item);
      if (!slot.writes_in_order) step.scans.push_back(write.index);
      if (slot.filling.is_conditional) step.scans.push_back(write.happened);
    }
    return step;
  }

  // Also learns its type.
  Value* ItemOf(Builder& b, Slot& slot, const RecordedWrite& write) {
    const std::optional<Shape> declared = DeclaredShape(ListOf(slot.initial));
    if (!slot.filling.is_conditional) {
      Value* item = declared ? b.Assume(write.item, *declared) : write.item;
      if (slot.model_item) item = b.Reshape(item, b.ShapeOf(slot.model_item));
      slot.item = item->type();
      return item;
    }
    // The filler must have the shape of what the other branch writes.
    const Type filler = {write.item->dtype(), ToShape(slot.filler_dims)};
    slot.item = write.item->type();
    if (const Node* branch = write.item->ProducerIf("If"); branch != nullptr && slot.item != filler) {
      const Type& first = branch->region(0).outputs()[write.item->index()]->type();
      slot.item = first == filler ? branch->region(1).outputs()[write.item->index()]->type() : first;
    }
    const std::optional<Ints> dims = slot.item.shape ? StaticDims(*slot.item.shape) : std::nullopt;
    if (dims && *dims != slot.filler_dims && !slot.has_filler_dims) {
      slot.filler_dims = *dims;
      slot.has_filler_dims = must_rebuild_ = true;
    } else {
      slot.item = write.item->type();
    }
    return write.item;
  }

  // Gives up the scans whose steps may differ in shape, and returns whether the loop must be built again.
  bool Revise() {
    for (size_t i = 0; i < slots_.size(); ++i) {
      Slot& slot = slots_[i];
      slot.crossing = slot.widened;
      if (slot.role != Slot::Role::kScanned) continue;
      List list = ListOf(slot.initial);
      const auto varies = [&](const Dim& dim) { return dim.UsesSymbolSince(first_varying_symbol_); };
      const bool writes_every_step = slot.writes_in_order && !slot.filling.is_conditional;
      const bool is_uniform = (slot.item.shape && std::ranges::none_of(*slot.item.shape, varies)) ||
                              (writes_every_step && IsOnlyStacked(*node_.output(i)));
      if (list.is_blank ? is_uniform && !list.is_ragged : StacksWith(list, slot.item)) continue;
      must_rebuild_ = true;
      slot.lookback.reset();
      if (writes_every_step && slot.filling.reads.empty() && list.is_blank && !list.is_ragged && slot.item.shape &&
          !slot.item.shape->empty() && IsOnlyConcatenated(*node_.output(i))) {
        slot.role = Slot::Role::kChunked;
        continue;
      }
      // Only the write tells what a list of ragged rows holds.
      list.element.dtype = slot.item.dtype;
      slot.initial = MakeList(b_, list);
      slot.role = Slot::Role::kCarried;
      slot.crossing = slot.widened = Crossing(slot.initial, b_.graph());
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
    const bool grows = slot.filling.Grows();
    if (!list.is_blank) return MakeList(b_, WithMoreRows(b_, list, rows, positions, grows));
    // A list's size is never negative.
    if (trips_ && !positions && !slot.filling.is_conditional &&
        (IsSameCount(list.size, trips_) || IsSameCount(list.size, signed_trips_))) {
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
      if (slot.carries_size()) Take(packed);
      if (slot.lookback) Take(packed, slot.lookback->state_size());
      if (slot.role == Slot::Role::kCarried) {
        results.push_back(slot.crossing.Unpack(b_, packed));
      } else if (slot.role == Slot::Role::kCounter) {
        results.push_back(CounterAt(b_, slot, trips_));
      } else if (slot.role == Slot::Role::kScanned) {
        Value* rows = *scan++;
        Value* positions = slot.writes_in_order ? nullptr : *scan++;
        if (slot.filling.is_conditional) {
          Value* steps = TruePositions(b_, *scan++);
          rows = b_.Gather(rows, steps);
          if (positions) positions = b_.Gather(positions, steps);
        }
        results.push_back(ScannedList(slot, rows, positions));
      } else if (slot.role == Slot::Role::kChunked) {
        results.push_back(MakeList(b_, ListOfChunks(b_, ListOf(slot.initial), Take(packed), ItemType(slot))));
      } else {
        // After zero iterations, TensorFlow can stack the list only if its shape is declared, as the item's was.
        const Type type = ItemType(slot);
        Value* item = Take(packed);
        if (type.shape) item = b_.Assume(item, *type.shape);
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
      .Limits(
          "A list that the loop writes needs opset 13 if its elements differ in shape, or if it is read other than at "
          "a fixed distance from the write.");
}

}  // namespace tf2onnx
