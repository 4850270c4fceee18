// Ops with a body of scalars: reductions, windows, scatters and sorts.

#include <absl/strings/substitute.h>

#include <algorithm>

#include "tf/combiners.h"
#include "tf/stablehlo/bodies.h"
#include "tf/stablehlo/cursor.h"
#include "tf/variadic.h"

namespace tf2onnx::stablehlo {
namespace {

// The inputs of a reduction, and the initial value of each.
struct Terms {
  Terms(const Call& call, size_t count) {
    if (count == 0) Malformed("a reduction has no result");
    for (size_t i = 0; i < count; ++i) {
      inputs.push_back(call.Emit("Cast", {call.Input(i).value}, {}, call.ResultType(i).dtype));
      initial.push_back(call.Emit("Cast", {call.Input(count + i).value}, {}, call.ResultType(i).dtype));
    }
  }

  Values inputs;
  Values initial;
};

tf::Trace::Body OnElements(const Call& call, const Call::Body& body) {
  return [&call, body](const Values& arguments) { return call.inliner().RunOnElements(body, arguments); };
}

Values ReduceLastAxis(const Call& call, const Call::Body& body, const Terms& terms) {
  return tf::ReduceLastAxis(call.trace(), OnElements(call, body), terms.inputs, terms.initial);
}

bool IsNeutral(const Operand& initial, std::string_view combiner) {
  return tf::IsNeutral(initial.value->constant(), combiner);
}

// 1 for JAX's argmax, -1 for its argmin, in which the first NaN wins, and 0 for any other reduction.
int SearchDirection(const Call& call, const Ints& axes) {
  if (call.inputs.size() != 4 || axes.size() != 1 || call.Input(1).counted_axis != axes[0] ||
      call.Input(3).Uniform() != 0)
    return 0;
  if (call.Input(1).dtype() != DType::kInt32 && call.Input(1).dtype() != DType::kInt64) return 0;
  const std::vector<std::string> formulas = FormulasOf(call.inliner(), call.RegionAt(0));
  for (const int direction : {1, -1}) {
    const std::string keeps_first = absl::StrCat("or(", direction > 0 ? "GT" : "LT", "(a0,a2),NE(a0,a0))");
    const std::vector<std::string> expected = {
        absl::Substitute("select($0,a0,a2)", keeps_first),
        absl::Substitute("select(or($0,and(EQ(a0,a2),LT(a1,a3))),a1,a3)", keeps_first)};
    if (formulas == expected && IsNeutral(call.Input(2), direction > 0 ? "maximum" : "minimum")) return direction;
  }
  return 0;
}

// Keeps the axes.
Value* ReducePlainly(const Call& call, Value* x, const Ints& axes, std::string_view combiner) {
  return tf::ReducePlainly(call.trace(), x, axes, combiner, /*keeps_axes=*/true);
}

Value* Squeezed(const Call& call, Value* x, const Ints& axes) {
  return axes.empty() ? x : call.Emit("Squeeze", {x}, {{"squeeze_dims", axes}});
}

Operands Reduce(const Call& call) {
  const Ints axes = call.IntList("dimensions");
  const Call::Body body = call.RegionAt(0);
  Terms terms(call, call.result_count());
  if (const int direction = SearchDirection(call, axes)) {
    const Attrs attrs = {{"axis", axes[0]}, {"largest", direction > 0 ? 1 : 0}};
    Value* extreme = ReducePlainly(call, terms.inputs[0], axes, direction > 0 ? "maximum" : "minimum");
    return call.Results({Squeezed(call, extreme, axes),
                         call.Emit("stablehlo.arg_extreme", {terms.inputs[0]}, attrs, call.ResultType(1).dtype)});
  }
  const std::string combiner = CombinerOf(call.inliner(), body, terms.inputs[0]->dtype());
  if (combiner.empty()) {
    for (Value*& x : terms.inputs) x = call.Emit("stablehlo.merge_axes", {x}, {{"axes", axes}});
    return call.Results(ReduceLastAxis(call, body, terms));
  }
  const auto is_single = [&](int64_t axis) { return At(call.Input(0).type.dims, axis, "axis") == 1; };
  Value* kept =
      std::ranges::all_of(axes, is_single) ? terms.inputs[0] : ReducePlainly(call, terms.inputs[0], axes, combiner);
  Value* result = Squeezed(call, kept, axes);
  if (!IsNeutral(call.Input(1), combiner))
    return call.Results(call.inliner().RunOnElements(body, {result, terms.initial[0]}));
  Operands results = call.Results({result});
  results[0].kept = kept;
  results[0].kept_axes = axes;
  return results;
}

Operands ReduceFixedWindows(const Call& call) {
  Values window;
  for (const char* name : {"window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"}) {
    window.push_back(call.Vector(call.IntList(name)));
  }
  return ReduceWindows(call, call.RegionAt(0), window);
}

Operands Scatter(const Call& call) {
  if (call.inputs.size() != 3) Refuse("a scatter of several tensors at once is not supported");
  const Call::Body body = call.RegionAt(0);
  Value* updates = call.Input(2).value;
  std::string combiner = CombinerOf(call.inliner(), body, call.Input(0).dtype());
  const std::vector<std::string> formulas = FormulasOf(call.inliner(), body);
  if (formulas == std::vector<std::string>{"a1"}) combiner = "replace";
  if (formulas == std::vector<std::string>{"subtract(a0,a1)"}) {
    combiner = "add";
    updates = call.Emit("Neg", {updates});
  }
  if (combiner.empty())
    Refuse("a scatter may replace, add, subtract, multiply or take a minimum or maximum, but does none of these");
  const Attrs attrs = {{"window_dims", call.IntList("update_window_dims")},
                       {"collapsed_dims", call.IntList("inserted_window_dims")},
                       {"indexed_dims", call.IntList("scatter_dims_to_operand_dims")},
                       {"operand_batching_dims", call.IntList("input_batching_dims")},
                       {"index_batching_dims", call.IntList("scatter_indices_batching_dims")},
                       {"index_vector_dim", call["index_vector_dim"].Int()},
                       {"combiner", combiner}};
  return call.Results({call.Emit("stablehlo.scatter", {call.Input(0).value, call.Input(1).value, updates}, attrs)});
}

// The gradient of a max or min pool.
Operands SelectAndScatter(const Call& call) {
  const std::vector<std::string> selector = FormulasOf(call.inliner(), call.RegionAt(0));
  const bool is_maximum = selector == std::vector<std::string>{"GE(a0,a1)"};
  if ((!is_maximum && selector != std::vector<std::string>{"LE(a0,a1)"}) || call.Input(2).Uniform() != 0 ||
      CombinerOf(call.inliner(), call.RegionAt(1), call.Input(1).dtype()) != "add" || !IsFloat(call.Input(0).dtype())) {
    Refuse("it is supported only as the gradient of a maximum or a minimum of floats");
  }
  Value* x = is_maximum ? call.Input(0).value : call.Emit("Neg", {call.Input(0).value});
  Value* ones = call.Vector(Ints(call.Input(0).type.rank(), 1));
  const Values operands = {x,
                           call.Input(1).value,
                           call.Vector(call.IntList("window_dimensions")),
                           call.Vector(call.IntList("window_strides")),
                           ones,
                           ones,
                           call.Vector(call.IntList("padding"))};
  return call.Results({call.Emit("stablehlo.select_and_scatter", operands)});
}

// JAX's comparator for the first `count` operands: by the first, then by the second, with all NaN last and -0 as 0.
std::string LexicographicOrder(const Call& call, size_t count) {
  std::string order;
  for (size_t key = count; key-- > 0;) {
    const bool is_float = IsFloat(call.Input(key).dtype());
    const auto side = [&](size_t argument) {
      return absl::Substitute(is_float ? "select(NE(a$0,a$0),nan,select(EQ(a$0,0),0,a$0))" : "a$0", argument);
    };
    const auto compare = [&](std::string_view direction) {
      return absl::StrCat(is_float ? "total" : "", direction, "(", side(2 * key), ",", side(2 * key + 1), ")");
    };
    order = order.empty() ? compare("LT") : absl::Substitute("or($0,and($1,$2))", compare("LT"), compare("EQ"), order);
  }
  return order;
}

Operands Sort(const Call& call) {
  constexpr size_t kMostKeys = 16;
  const std::vector<std::string> formulas = FormulasOf(call.inliner(), call.RegionAt(0));
  const Values operands = ValuesOf(call.inputs);
  const Attrs axis = {{"axis", call["dimension"].Int()}};
  for (size_t count = 1; count <= std::min(operands.size(), kMostKeys); ++count) {
    if (formulas != std::vector{LexicographicOrder(call, count)}) continue;
    Value* order = call.Emit("stablehlo.sort_order", {operands.begin(), operands.begin() + count}, axis, DType::kInt64);
    Values results;
    for (Value* x : operands) results.push_back(call.Emit("stablehlo.take_along_axis", {x, order}, axis));
    return call.Results(results);
  }
  call.Input(0);
  return call.Results(tf::SortBy(call.trace(), OnElements(call, call.RegionAt(0)), operands, axis.Int("axis")));
}

}  // namespace

Operands ReduceWindows(const Call& call, const Call::Body& body, const Values& window) {
  Terms terms(call, call.result_count());
  const auto operands = [&](size_t i) {
    Values all = {terms.inputs[i], terms.initial[i]};
    all.insert(all.end(), window.begin(), window.end());
    return all;
  };
  const std::string combiner = CombinerOf(call.inliner(), body, terms.inputs[0]->dtype());
  if (!combiner.empty() && IsNeutral(call.Input(1), combiner)) {
    return call.Results({call.Emit("stablehlo.reduce_window", operands(0), {{"combiner", combiner}})});
  }
  for (size_t i = 0; i < terms.inputs.size(); ++i) terms.inputs[i] = call.Emit("stablehlo.windows", operands(i));
  return call.Results(ReduceLastAxis(call, body, terms));
}

void AddReductionOps(Handlers& handlers) {
  handlers["reduce"] = Reduce;
  handlers["reduce_window"] = ReduceFixedWindows;
  handlers["scatter"] = Scatter;
  handlers["select_and_scatter"] = SelectAndScatter;
  handlers["sort"] = Sort;
  handlers["map"] = [](const Call& call) {
    return call.Results(call.inliner().RunOnElements(call.RegionAt(0), ValuesOf(call.inputs)));
  };
}

}  // namespace tf2onnx::stablehlo
