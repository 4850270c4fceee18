#include "runtimes/shared/nan_in_extremes.h"

namespace tf2onnx {
namespace {

Values SelectNaN(Node& extremum, Builder& b) {
  if (extremum.inputs().size() != 2 || !BoundsExtreme(extremum)) return {};
  Value* norm = extremum.Is("Max") ? extremum.input(1)->producer()->input(0) : extremum.input(1);
  return {b.Where(b.Op("IsNaN", {norm}), norm, extremum.input(0))};
}

}  // namespace

bool BoundsExtreme(const Node& extremum) {
  const Node* bound = extremum.input(1)->producer();
  if (extremum.Is("Max")) bound = bound != nullptr && bound->Is("Neg") ? bound->input(0)->producer() : nullptr;
  if (bound == nullptr || !bound->Is("ReduceL1")) return false;
  const Value* extreme = extremum.input(0);
  if (bound->output()->type() != extreme->type()) return false;
  if (const Node* reduction = extreme->ProducerIf(extremum.Is("Min") ? "ReduceMax" : "ReduceMin")) {
    return bound->inputs() == reduction->inputs();
  }
  if (const Node* flatten = extreme->ProducerIf("Flatten")) extreme = flatten->input(0);
  const Node* pool = extremum.Is("Min") ? extreme->ProducerIf("GlobalMaxPool") : nullptr;
  return pool != nullptr && pool->input(0) == bound->input(0) && extreme->has_rank() && bound->input(1) != nullptr &&
         bound->input(1)->ConstantInts() == Iota(2, extreme->rank());
}

Workaround NaNInExtremeWorkaround(std::string_view id, std::string_view versions) {
  return {.id = id,
          .versions = versions,
          .fault = "Min and Max drop the NaN that is meant to propagate through a ReduceMin or ReduceMax",
          .remedy = "IsNaN and Where",
          .ops = {"Max", "Min"},
          .rule = SelectNaN,
          .stage = Workaround::Stage::kBeforeLegalizing,
          .guard = "guard-nan"};
}

}  // namespace tf2onnx
