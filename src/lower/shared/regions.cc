#include "lower/shared/regions.h"

#include <algorithm>
#include <tuple>

#include "lower/shared/complex.h"
#include "lower/shared/list_recorder.h"

namespace tf2onnx {
namespace {

bool IsHandle(const Value* value) { return value->dtype() == DType::kResource || value->dtype() == DType::kVariant; }

bool IsVisibleIn(const Value* value, const Graph& graph) { return value->graph()->Encloses(&graph); }

// Symbols may stand for one iteration or one branch only.
Type StaticPart(Type type) {
  if (!type.shape) return type;
  for (Dim& dim : *type.shape) dim = dim.is_static() ? dim : Dim::Unknown();
  return type;
}

size_t KnownFacts(const Type& type) {
  size_t count = type.shape ? 1 : 0;
  for (const Dim& dim : type.shape.value_or(Shape{})) count += dim.is_static() ? 1 : 0;
  return count;
}

Value* IsNotZero(Builder& b, Value* x) {
  return x->dtype() == DType::kString ? b.NotEqual(x, b.Scalar(DType::kString, 0)) : b.Cast(x, DType::kBool);
}

}  // namespace

Value* Truth(Builder& b, Value* predicate) {
  if (predicate->has_rank())
    return predicate->rank() == 0 ? IsNotZero(b, predicate) : b.Greater(b.SizeOf(predicate), 0);
  Value* elements = b.Concat({b.Reshape(IsNotZero(b, predicate), {-1}), b.Fill({1}, DType::kBool, 0)}, 0);
  return b.And(b.Greater(b.SizeOf(predicate), 0), b.Or(b.Greater(b.RankOf(predicate), 0), b.Gather(elements, 0)));
}

std::span<Value* const> Take(std::span<Value* const>& packed, size_t count) {
  return std::exchange(packed, packed.subspan(count)).first(count);
}

Crossing::Crossing(Value* value, const Graph& outside) : outside_(&outside), dtype_(value->dtype()) {
  if (value->has_rank()) rank_ = value->shape().size();
  if (IsList(value)) {
    const List list = ListOf(value);
    list_ = {.element = StaticPart(list.element),
             .declared = list.declared && IsVisibleIn(list.declared, outside) ? list.declared : nullptr,
             .is_complex = list.is_complex,
             .is_ragged = list.is_ragged,
             .is_blank = list.is_blank};
    has_declared_ = list.declared != nullptr;
    has_unwritten_ = list.sequence ? list.written != nullptr : list.size->ConstantScalar() != 0;
  } else if (RecordedWriteOf(value)) {
    is_recorder_ = true;
  } else if (IsOptional(value)) {
    is_optional_ = true;
    WidenOptional(OptionalOf(value));
  } else if (IsHandle(value)) {
    if (!IsVisibleIn(value, outside)) Refuse("a ", dtype_, " value that is made in a branch cannot leave it");
    handle_ = value;
  }
}

bool Crossing::Widen(Value* value) {
  if (value->dtype() != dtype_ || IsList(value) != list_.has_value() || IsOptional(value) != is_optional_) {
    Refuse("a value cannot be both ", dtype_, " and ", value->dtype());
  }
  if (handle_ && value != handle_) Refuse("choosing between ", dtype_, " values at run time has no ONNX form");
  if (is_optional_) return WidenOptional(OptionalOf(value));
  if (!list_) return false;

  const List other = ListOf(value);
  const auto description = [&] {
    return std::tuple(list_->is_blank, KnownFacts(list_->element), list_->declared, has_declared_, has_unwritten_);
  };
  const auto before = description();
  if (!other.is_blank) {
    list_->element = list_->is_blank ? StaticPart(other.element) : Joined(list_->element, other.element);
    list_->is_blank = false;
  }
  if (other.declared != list_->declared) list_->declared = nullptr;
  has_declared_ &= other.declared != nullptr;
  has_unwritten_ |= other.sequence ? other.written != nullptr : other.size->ConstantScalar() != 0;
  return description() != before;
}

bool Crossing::WidenOptional(const Optional& optional) {
  bool is_changed = false;
  for (const auto& [key, component] : optional.components) {
    const auto known = std::ranges::find(components_, key, [](const auto& entry) { return entry.first; });
    is_changed |= known == components_.end() || known->second.Widen(component);
    if (known == components_.end()) components_.emplace_back(key, Crossing(component, *outside_));
  }
  return is_changed;
}

Value* Crossing::Filler(Builder& b) const {
  if (handle_) return handle_;
  if (is_optional_) return MakeOptional(b, {b.Scalar(DType::kBool, 0)});
  if (list_) return MakeList(b, BlankList(list_->element.dtype, b.Int(0)));
  Value* empty = b.Fill(Ints(rank_.value_or(1), 0), PartType(dtype_), 0);
  return IsComplex(dtype_) ? MakeComplex(b, {empty, empty}) : empty;
}

void Crossing::Pack(Builder& b, Value* value, Values& packed) const {
  if (IsList(value)) {
    const List list = AsSequence(b, ListOf(value));
    packed.push_back(list.sequence);
    packed.push_back(list.written ? list.written : b.Fill({list.size}, DType::kBool, 1));
    packed.push_back(list.declared ? list.declared : b.Vector(Ints{}));
  } else if (const std::optional<RecordedWrite> write = RecordedWriteOf(value)) {
    packed.insert(packed.end(), {write->item, write->index, write->size, write->happened});
  } else if (is_optional_) {
    const Optional optional = OptionalOf(value);
    packed.push_back(optional.has_value);
    for (const auto& [key, crossing] : components_) {
      crossing.Pack(b, optional.components.contains(key) ? optional.components.at(key) : crossing.Filler(b), packed);
    }
  } else if (IsComplex(value->dtype())) {
    const Parts parts = ComplexParts(b, value);
    packed.insert(packed.end(), {parts.re, parts.im});
  } else if (!IsHandle(value)) {
    packed.push_back(value);
  }
}

Value* Crossing::Unpack(Builder& b, std::span<Value* const>& packed) const {
  if (handle_) return handle_;
  if (is_recorder_) return MakeRecorder(b, {Take(packed), Take(packed), Take(packed), Take(packed)});
  if (IsComplex(dtype_)) return MakeComplex(b, {Take(packed), Take(packed)});
  if (is_optional_) {
    Optional optional = {Take(packed)};
    for (const auto& [key, crossing] : components_) optional.components[key] = crossing.Unpack(b, packed);
    return MakeOptional(b, optional);
  }
  if (!list_) return Take(packed);

  List list = *list_;
  list.sequence = Take(packed);
  list.size = b.Op("SequenceLength", {list.sequence});
  Value* written = Take(packed);
  Value* declared = Take(packed);
  if (has_unwritten_) list.written = written;
  if (has_declared_ && !list.declared) list.declared = declared;
  return MakeList(b, list);
}

}  // namespace tf2onnx
