// Non-maximum suppression and random crops. A box is [y1, x1, y2, x2].

#include <vector>

#include "lower/registry.h"
#include "lower/shared/numerics.h"
#include "lower/shared/windows.h"

namespace tf2onnx {
namespace {

Value* Float(Builder& b, Value* x) { return b.Cast(x, DType::kFloat32); }

// The last axis of each holds y and x.
struct Corners {
  Value* low;
  Value* high;
};

Value* Area(Builder& b, const Corners& box) {
  const Values sides = b.Split(b.Max(b.Sub(box.high, box.low), 0), -1, {1, 1});
  return b.Squeeze(b.Mul(sides[0], sides[1]), {-1});
}

Corners Intersection(Builder& b, const Corners& one, const Corners& other) {
  return {b.Max(one.low, other.low), b.Min(one.high, other.high)};
}

struct Limits {
  Value* count;
  Value* overlap;
  Value* score;
};

// Rows of [batch, class, box], for boxes [batch, n, 4] and scores [batch, classes, n].
Value* Suppress(Builder& b, Value* boxes, Value* scores, const Limits& limits) {
  Values inputs = {boxes, scores};
  for (Value* limit : {limits.count, limits.overlap, limits.score}) inputs.push_back(b.Reshape(limit, {1}));
  return b.Assume(b.Op("NonMaxSuppression", inputs), {Dim::Unknown(), 3});
}

// The indices and the decayed scores of soft suppression, which is the hard kind where `sigma` is zero. TensorFlow
// ignores the overlap limit otherwise, unlike TFLite.
Values SuppressSoftly(Builder& outer, Value* boxes, Value* scores, const Limits& limits, Value* sigma,
                      bool always_suppresses) {
  const Values given = outer.Split(boxes, 1, {2, 2});
  const Corners all = {outer.Min(given[0], given[1]), outer.Max(given[0], given[1])};
  Value* areas = Area(outer, all);
  Value* indices = outer.Range(0, outer.DimOf(scores, 0));
  Value* is_soft = outer.Greater(sigma, 0);
  Value* decay = outer.Where(is_soft, outer.Div(-0.5, sigma), 0);
  const auto any = [](Builder& b, Value* mask) { return b.Greater(b.Reduce("ReduceSum", Float(b, mask), {0}), 0); };

  const auto select_one = [&](Builder& b, Value*, const Values& state) {
    // TensorFlow decays a score only when its box comes up, so a negative one keeps its place in the queue.
    Value* priority = b.Where(state[1], b.Min(state[0], scores), -kInfinity);
    Value* best = b.Op("ArgMax", {priority}, {{"axis", 0}, {"keepdims", 0}});
    Value* shared = Area(b, Intersection(b, all, {b.Gather(all.low, best), b.Gather(all.high, best)}));
    Value* ratio = b.Div(shared, b.Sub(b.Add(areas, b.Gather(areas, best)), shared));
    Value* overlap = b.Where(b.Greater(shared, 0), ratio, 0);
    Value* decayed = b.Mul(state[0], b.Exp(b.Mul(b.Mul(decay, overlap), overlap)));
    Value* remains = b.And(state[1], b.NotEqual(indices, best));
    remains = b.And(remains, b.Greater(decayed, limits.score));
    Value* is_apart = b.LessOrEqual(overlap, limits.overlap);
    remains = b.And(remains, always_suppresses ? is_apart : b.Or(is_soft, is_apart));
    return LoopStep{{decayed, remains}, {best, b.Gather(state[0], best)}, any(b, remains)};
  };
  Value* qualifies = outer.Greater(scores, limits.score);
  const Values results = outer.Loop(limits.count, any(outer, qualifies), {scores, qualifies}, select_one);
  return {results[2], results[3]};
}

// Each version adds an input, and V5 an output.
Values NonMaxSuppression(OpContext& op) {
  Builder& b = op.builder();
  Value* boxes = Float(b, WithRank(b, op.Input(0), 2));
  Value* scores = Float(b, WithRank(b, op.Input(1), 1));
  const auto number = [&](size_t index, double fallback) {
    return index < op.inputs().size() ? Float(b, b.AsScalar(op.inputs()[index])) : b.ScalarLike(scores, fallback);
  };
  const Limits limits = {b.Int64(b.AsScalar(op.Input(2))), number(3, op.attrs().Float("iou_threshold", 0)),
                         number(4, -kInfinity)};
  Value* sigma = number(5, 0);
  Values selected;
  if (sigma->ConstantScalar() == 0) {
    Value* rows = Suppress(b, b.Unsqueeze(boxes, {0}), b.Unsqueeze(scores, {0, 1}), limits);
    Value* indices = b.Gather(rows, 2, 1);
    selected = {indices, b.Gather(scores, indices)};
  } else {
    selected = SuppressSoftly(b, boxes, scores, limits, sigma, op.attrs().Bool("always_suppresses", false));
  }

  Value* count = b.DimOf(selected[0], 0);
  if (op.attrs().Bool("pad_to_max_output_size", false)) {
    for (Value*& list : selected) {
      list = b.Concat({list, b.Fill({b.Sub(limits.count, count)}, list->dtype(), 0)}, 0);
      list = b.Assume(list, {SymbolicSize(limits.count)});
    }
  }
  Values outputs = {b.Cast(selected[0], DType::kInt32)};
  if (op.output_count() == 3) outputs.push_back(b.Cast(selected[1], op.OutputType(1)));
  if (op.output_count() > 1) outputs.push_back(b.Cast(count, DType::kInt32));
  return outputs;
}

Values CombinedNonMaxSuppression(OpContext& op) {
  Builder& b = op.builder();
  Value* boxes = WithRank(b, op.Input(0), 4);
  Value* scores = b.Transpose(op.Input(1), {0, 2, 1});
  Value* batch = b.DimOf(scores, 0);
  Value* classes = b.DimOf(scores, 1);
  Value* anchors = b.DimOf(scores, 2);
  const Limits limits = {b.Int64(b.AsScalar(op.Input(2))), op.Input(4), op.Input(5)};
  Value* total = b.Int64(b.AsScalar(op.Input(3)));
  if (op.Bool("pad_per_class")) total = b.Min(total, b.Mul(limits.count, classes));

  // ONNX's classes share their boxes. Classes with boxes of their own pass for separate images.
  const bool shares_boxes = boxes->dim(2) == 1;
  Value* lists = shares_boxes ? batch : b.Mul(batch, classes);
  Value* per_list = shares_boxes ? classes : b.Int(1);
  if (!shares_boxes) boxes = b.Expand(b.Transpose(boxes, {0, 2, 1, 3}), {batch, classes, anchors, 4});
  boxes = b.Reshape(boxes, {lists, anchors, 4});
  Value* rows = Suppress(b, boxes, b.Reshape(scores, {lists, per_list, anchors}), limits);
  Value* kept = b.Add(b.Mul(b.Gather(rows, 0, 1), per_list), b.Gather(rows, 1, 1));
  kept = b.Add(b.Mul(kept, anchors), b.Gather(rows, 2, 1));

  // Ranks what is kept of each image, among enough placeholders to fill the result.
  Value* candidates = b.Mul(classes, anchors);
  Value* flat_scores = b.Reshape(scores, {b.Mul(batch, candidates)});
  Value* lowest = b.ScalarLike(scores, -kInfinity);
  Value* table = b.Op("ScatterElements", {b.FillLike(flat_scores, lowest), kept, b.Gather(flat_scores, kept)});
  table = b.Concat({b.Reshape(table, {batch, candidates}), b.Fill({batch, total}, scores->dtype(), lowest)}, 1);
  const Values best = op.LowerAs("TopKV2", {table, total}, {}, {table->dtype(), DType::kInt64});
  Value* is_valid = b.Greater(best[0], lowest);

  // Placeholders read a box of zeros at the end.
  Value* divisor = b.Max(anchors, 1);
  Value* box_count = b.Mul(lists, anchors);
  Value* starts = b.Unsqueeze(b.Mul(b.Range(0, batch), shares_boxes ? anchors : candidates), {1});
  Value* positions = b.Add(starts, shares_boxes ? b.FloorMod(best[1], divisor) : best[1]);
  Value* all_boxes = b.Pad(b.Reshape(boxes, {box_count, 4}), {0, 0, 1, 0});
  Value* best_boxes = b.Gather(all_boxes, b.Where(is_valid, positions, box_count));
  return {op.Bool("clip_boxes") ? b.Clip(best_boxes, 0, 1) : best_boxes, b.Where(is_valid, best[0], 0),
          b.Where(is_valid, Float(b, b.Div(best[1], divisor)), 0),
          b.Reduce("ReduceSum", b.Cast(is_valid, DType::kInt32), {1})};
}

// Draws every attempt at once, and takes the first that fits, or else the whole image.
Values SampleDistortedBoundingBox(OpContext& op) {
  Builder& b = op.builder();
  const std::vector<double>& aspects = op.attrs().FloatList("aspect_ratio_range");
  const std::vector<double>& shares = op.attrs().FloatList("area_range");
  const int64_t attempts = op.Int("max_attempts");
  if (aspects.size() != 2 || shares.size() != 2 || attempts < 1) {
    Refuse("the ranges must have two ends, and max_attempts must be positive");
  }
  Value* image = b.Slice(Float(b, WithRank(b, op.Input(0), 1)), 0, 0, 2);
  Value* image_area = b.Mul(b.Gather(image, 0), b.Gather(image, 1));
  Value* least_area = b.Mul(image_area, shares[0]);
  Value* most_area = b.Mul(image_area, shares[1]);
  Value* random =
      op.LowerAs("RandomUniform", {b.Vector({attempts, 4})}, {{"dtype", DType::kFloat32}}, {DType::kFloat32})[0];
  const Values draws = b.Split(random, 1, {1, 1, 2});
  const auto round = [&](Value* x) { return b.Floor(b.Add(x, 0.5)); };

  Value* aspect = b.Add(b.Mul(draws[0], aspects[1] - aspects[0]), aspects[0]);
  Value* tallest = b.Min(round(b.Sqrt(b.Div(most_area, aspect))), b.Gather(image, 0));
  tallest = b.Min(tallest, b.Floor(b.Div(b.Add(b.Gather(image, 1), 0.4999), aspect)));
  Value* shortest = b.Min(round(b.Sqrt(b.Div(least_area, aspect))), tallest);
  Value* height = b.Add(shortest, b.Floor(b.Mul(draws[1], b.Add(b.Sub(tallest, shortest), 1))));
  const auto area_of = [&](Value* rows) { return b.Mul(rows, round(b.Mul(rows, aspect))); };
  height = b.Add(height, Float(b, b.Less(area_of(height), least_area)));
  height = b.Sub(height, Float(b, b.Greater(area_of(height), most_area)));
  Value* size = b.Concat({height, round(b.Mul(height, aspect))}, 1);
  Value* slack = b.Sub(image, size);
  Value* begin = b.Floor(b.Mul(draws[2], slack));
  Value* area = area_of(height);
  Value* fits = b.And(b.GreaterOrEqual(area, b.Max(least_area, 1)), b.LessOrEqual(area, most_area));
  fits = b.And(fits, b.GreaterOrEqual(b.Reduce("ReduceMin", slack, {1}, true), 0));

  // Without any objects, the whole image is one. Otherwise the added box is empty, and does not count.
  Value* objects = b.Reshape(op.Input(1), {b.Div(b.SizeOf(op.Input(1)), 4), 4});
  Value* whole = b.Mul(FloatVector(b, DType::kFloat32, {0, 0, 1, 1}), Float(b, b.Equal(b.DimOf(objects, 0), 0)));
  Value* extent = b.Concat({image, image}, 0);
  const Values ends = b.Split(b.Floor(b.Mul(b.Concat({objects, b.Unsqueeze(whole, {0})}, 0), extent)), 1, {2, 2});
  const Corners object = {ends[0], ends[1]};
  const Corners crop = {b.Unsqueeze(begin, {1}), b.Unsqueeze(b.Add(begin, size), {1})};
  Value* needed = op.inputs().size() > 2 ? op.Input(2) : b.ScalarLike(image, op.Float("min_object_covered"));
  Value* object_area = Area(b, object);
  Value* covered = b.Div(Area(b, Intersection(b, crop, object)), b.Max(object_area, 1));
  Value* covers = Float(b, b.And(b.GreaterOrEqual(covered, needed), b.Greater(object_area, 0)));
  Value* success = b.Mul(b.Reduce("ReduceMax", covers, {1}, true), Float(b, fits));

  Value* first = b.Op("ArgMax", {b.Pad(b.Squeeze(success, {1}), {0, 1}, b.ScalarLike(success, 1))},
                      {{"axis", 0}, {"keepdims", 0}});
  begin = b.Gather(b.Pad(begin, {0, 0, 1, 0}), first);
  size = b.Gather(b.Concat({size, b.Unsqueeze(image, {0})}, 0), first);
  const auto with_channels = [&](Value* pair, int last) {
    return b.Assume(b.Cast(b.Vector({b.Int64(pair), last}), op.OutputType()), {3});
  };
  return {with_channels(begin, 0), with_channels(size, -1),
          b.Reshape(b.Div(b.Concat({begin, b.Add(begin, size)}, 0), extent), {1, 1, 4})};
}

}  // namespace

void RegisterBoxesOps(Registry& registry) {
  registry
      .Add({"NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4",
            "NonMaxSuppressionV5"},
           NonMaxSuppression)
      .Since(10);
  registry.Add("CombinedNonMaxSuppression", CombinedNonMaxSuppression)
      .Since(10)
      .Limits("Detections with equal scores may come in another order.");
  registry.Add({"SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2"}, SampleDistortedBoundingBox)
      .Limits("Draws from the same distribution as TensorFlow, but not the same numbers.");
}

}  // namespace tf2onnx
