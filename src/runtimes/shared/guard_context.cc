#include "runtimes/shared/guard_context.h"

#include <algorithm>

#include "ir/provenance.h"

namespace tf2onnx {

void GuardContext::Repair(Value* result, std::optional<Shape> actual_shape,
                          const std::function<Value*(Builder&)>& repair) const {
  const std::vector<Use> uses = result->uses();
  const Type type = result->type();
  result->set_type({type.dtype, std::move(actual_shape)});
  if (uses.empty()) return;
  Builder b(*result->producer()->next(), target_);
  b.set_source(result->producer()->source());
  Value* repaired = repair(b);
  if (repaired->constant() == nullptr) repaired->set_type(type);
  const ValuePreservingEdits edits(b.graph());
  if (Provenance* provenance = b.graph().provenance()) provenance->OnReplace(*result, *repaired);
  for (const Use& use : uses) use.user->SetInput(use.index, repaired);
}

Value* Sizes(Builder& b, Value* x, int64_t start, int64_t end) {
  return b.Op("Shape", {x}, {{"start", start}, {"end", end}});
}

bool VanishesWith(const Shape& shape, const Dim& size) {
  return std::ranges::any_of(shape, [&](const Dim& dim) {
    return (size - dim).IsAtLeast(0) || (!size.is_static() && Dim::ExactDiv(dim, size)) || IsBroadcastOf(dim, size);
  });
}

bool IsBroadcastOf(const Dim& dim, const Dim& size) {
  const auto sources = [](const Dim& whole) {
    const DimAtom* atom = AsAtom(whole);
    return atom != nullptr && atom->kind == DimAtom::Kind::kBroadcast ? atom->operands : Shape{whole};
  };
  const Shape all = sources(dim);
  return std::ranges::all_of(sources(size), [&](const Dim& part) { return std::ranges::count(all, part) > 0; });
}

}  // namespace tf2onnx
