// Numeric and image preprocessing, lookups, and augmentation as it behaves at inference.

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>

#include "import/keras/call.h"

namespace tf2onnx::keras {
namespace {

constexpr double kEpsilon = 1e-7;
constexpr int64_t kMostOovIndices = 1 << 24;

Expr Setting(const Call& call, std::string_view name, const Expr& like) {
  return Constant(like, call[name].Array(like.dtype()));
}

Expr Rescaling(Call& call) {
  const Expr x = call.FloatInput();
  return x * Setting(call, "scale", x) + Setting(call, "offset", x);
}

Expr Normalization(Call& call) {
  const Expr x = call.FloatInput();
  const Ints axes = call["axis"].is_null() ? Ints{} : call["axis"].IntList();
  const auto statistic = [&](std::string_view name) {
    const Expr values = call[name].is_null() ? call.Weight(name) : Setting(call, name, x);
    return values.rank == 0 ? values : Along(values, axes, x);
  };
  const Expr mean = statistic("mean");
  const Expr deviation = Max(Op("Sqrt", {statistic("variance")}), kEpsilon);
  return call["invert"].Bool() ? x * deviation + mean : (x - mean) / deviation;
}

void DeclareStatistics(Layer& layer, LayerReader& /*reader*/) {
  if (!layer.config["mean"].is_null()) return;
  for (const char* name : {"mean", "variance", "count"}) layer.weights.push_back({name, "", false});
}

// Runs `edit` on a channels-last batch, whatever the layer's input is.
Expr EditImages(const Call& call, const std::function<Expr(const Expr&)>& edit) {
  const Expr x = call.FloatInput();
  if (x.rank != 3 && x.rank != 4) Refuse("its input must have rank 3 or 4, but has rank ", x.rank);
  const int64_t channels = call.is_channels_first() ? 1 : -1;
  const Expr y = MoveAxis(Cast(edit(MoveAxis(ExpandTo(x, 4, 0), channels, -1)), x.dtype()), -1, channels);
  return x.rank == 3 ? Squeeze(y, {0}) : y;
}

Expr Centre(const Expr& x, int64_t axis, const Term& size) {
  const Expr start = FloorDiv(Size(x, axis) - size, 2);
  return Slice(x, axis, start, start + size);
}

// The size that `axis` would have at the aspect ratio of the layer's height and width.
Expr ProportionalSize(const Call& call, const Expr& x, int64_t axis) {
  const Expr scaled = Cast(Size(x, 3 - axis) * call[axis == 1 ? "height" : "width"].Sizes(1)[0], DType::kFloat32);
  return Cast(scaled / call[axis == 1 ? "width" : "height"].Sizes(1)[0], DType::kInt64);
}

Expr CropToAspect(const Call& call, const Expr& x) {
  const auto size = [&](int64_t axis) { return Max(Min(Size(x, axis), ProportionalSize(call, x, axis)), 1); };
  const Expr rows = Centre(x, 1, size(1));
  return Centre(rows, 2, size(2));
}

Expr PadToAspect(const Call& call, const Expr& x) {
  const auto margin = [&](int64_t axis) {
    return FloorDiv(Max(ProportionalSize(call, x, axis) - Size(x, axis), 0), 2);
  };
  const Expr rows = margin(1);
  const Expr columns = margin(2);
  const Expr amounts = Reshape(Vector(x, {0, 0, rows, rows, columns, columns, 0, 0}), {4, 2});
  return Op("PadV2", {x, amounts, ScalarLike(x, call["fill_value"].Float(0))});
}

Expr ResizeToSettings(const Call& call, const Expr& x) {
  return Resize(x, call["height"].Sizes(1)[0], call["width"].Sizes(1)[0], call["interpolation"].String("bilinear"),
                call["antialias"].Bool());
}

Expr Resizing(Call& call) {
  return EditImages(call, [&](const Expr& x) {
    if (call["crop_to_aspect_ratio"].Bool()) return ResizeToSettings(call, CropToAspect(call, x));
    return ResizeToSettings(call, call["pad_to_aspect_ratio"].Bool() ? PadToAspect(call, x) : x);
  });
}

// An image that is too small is enlarged instead.
Expr CenterCrop(Call& call) {
  return EditImages(call, [&](const Expr& x) {
    const int64_t height = call["height"].Sizes(1)[0];
    const int64_t width = call["width"].Sizes(1)[0];
    const Expr is_tall = Compare("GreaterEqual", Size(x, 1), height);
    return If(
        And(is_tall, Compare("GreaterEqual", Size(x, 2), width)),
        [&] { return Centre(Centre(x, 1, height), 2, width); },
        [&] { return Cast(ResizeToSettings(call, CropToAspect(call, x)), x.dtype()); });
  });
}

Expr RandomCrop(Call& call) {
  if (!call.is_keras3())
    return EditImages(call, [&](const Expr& x) { return ResizeToSettings(call, CropToAspect(call, x)); });
  return call.input();
}

Expr Augmentation(Call& call) { return IsFloat(call.dtype()) ? call.FloatInput() : call.input(); }

Expr Encode(const Call& call, Expr indices, int64_t depth, DType dtype) {
  const std::string mode = call["output_mode"].String("int");
  if (call["sparse"].Bool()) Refuse("a sparse output is not supported");
  if (mode == "int") return Cast(indices, dtype);
  if (mode == "one_hot") {
    if ((indices.rank > 1 || !call.is_keras3()) && EndsInOne(indices)) indices = Squeeze(indices, {-1});
    return OneHot(indices, depth, dtype);
  }
  if (mode != "multi_hot" && mode != "binary" && mode != "count")
    Refuse("output mode ", Quoted(mode), " is not supported");
  if (!call.Find(1, "count_weights").is_null()) Refuse("count_weights is not supported");
  const Expr counts = Reduce("Sum", OneHot(ExpandTo(indices, 1), depth, DType::kFloat32), {indices.rank > 1 ? 1 : 0});
  return Cast(mode == "count" ? counts : Min(counts, 1), dtype);
}

Expr CategoryEncoding(Call& call) { return Encode(call, call.input(), call["num_tokens"].Sizes(1)[0], call.dtype()); }

Expr Discretization(Call& call) {
  if (call["bin_boundaries"].is_null()) Refuse("its boundaries were adapted, and this file does not list them");
  const std::vector<double> boundaries = call["bin_boundaries"].Array(DType::kFloat32).ToDoubles();
  const Expr x = call.input();
  Expr bins = Op("Bucketize", {IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32)}, {{"boundaries", boundaries}}, {},
                 DType::kInt32);
  bins.width = x.width;
  const bool gives_indices = call["output_mode"].String("int") == "int";
  const DType dtype = call.is_keras3() && gives_indices ? DType::kInt32 : call.dtype();
  return Encode(call, bins, std::ssize(boundaries) + 1, dtype);
}

std::string TokenText(const Config& token) { return token.is_string() ? token.String() : absl::StrCat(token.Int()); }

// The tokens that follow the mask and the out-of-vocabulary slots.
std::vector<std::string> Vocabulary(const Call& call, const std::vector<std::string>& reserved) {
  std::vector<std::string> tokens;
  if (call.layer().vocabulary) {
    tokens = absl::StrSplit(*call.layer().vocabulary, '\n');
  } else if (call["vocabulary"].is_list()) {
    for (const Config& token : call["vocabulary"].Items()) tokens.push_back(TokenText(token));
  } else {
    Refuse("its vocabulary is in another file, or was adapted and saved as .h5. Save the model as .keras, with the ",
           "vocabulary as a list");
  }
  if (tokens.size() >= reserved.size() && std::equal(reserved.begin(), reserved.end(), tokens.begin())) {
    tokens.erase(tokens.begin(), tokens.begin() + std::ssize(reserved));
  }
  return tokens;
}

Tensor TokenTensor(const Call& call, Ints dims, const std::vector<std::string>& tokens) {
  if (call.layer().class_name == "StringLookup") return Tensor::FromStrings(std::move(dims), tokens);
  Ints numbers(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (!absl::SimpleAtoi(tokens[i], &numbers[i])) Unreadable("its vocabulary has ", Quoted(tokens[i]));
  }
  return Tensor::FromInts(DType::kInt64, std::move(dims), numbers);
}

Expr LookUp(const Expr& x, const Tensor& keys, const Tensor& values, const Tensor& fallback) {
  const Expr table = Op("HashTableV2", {Constant(x, keys), Constant(x, values)},
                        {{"key_dtype", keys.dtype()}, {"value_dtype", values.dtype()}}, 0, DType::kResource);
  return Op("LookupTableFindV2", {table, Cast(x, keys.dtype()), Constant(x, fallback)}, {}, x.rank, values.dtype());
}

// Indices are given to the mask token, if the output has a place for it, then to unknown tokens, then to the rest.
Expr Lookup(Call& call) {
  const Expr x = call.input();
  const bool gives_indices = call["output_mode"].String("int") == "int";
  const bool has_mask = !call["mask_token"].is_null();
  const int64_t first_oov = has_mask && gives_indices ? 1 : 0;
  const int64_t oov_count = call["num_oov_indices"].Int(1);
  if (oov_count < 0 || oov_count > kMostOovIndices) Refuse("it has ", oov_count, " indices for unknown tokens");
  const std::string oov = TokenText(call["oov_token"]);
  std::vector<std::string> reserved(static_cast<size_t>(first_oov + oov_count), oov);
  if (first_oov == 1) reserved[0] = TokenText(call["mask_token"]);

  std::vector<std::string> tokens = Vocabulary(call, reserved);
  const int64_t size = std::ssize(reserved) + std::ssize(tokens);
  Ints indices = Iota(std::ssize(reserved), size);
  constexpr int64_t kUnknown = -1;
  constexpr int64_t kDropped = -2;
  if (has_mask) {
    tokens.push_back(TokenText(call["mask_token"]));
    indices.push_back(gives_indices ? 0 : kDropped);
  }
  const Tensor keys = TokenTensor(call, {std::ssize(tokens)}, tokens);
  if (call["invert"].Bool()) return LookUp(x, Tensor::Int64Vector(indices), keys, TokenTensor(call, {}, {oov}));

  const int64_t fallback = oov_count == 1 ? first_oov : kUnknown;
  Expr found = LookUp(x, keys, Tensor::Int64Vector(indices), Tensor::FromInts(DType::kInt64, {}, {fallback}));
  if (oov_count > 1) {
    if (x.dtype() == DType::kString || call["oov_method"].Is("farmhash")) {
      Refuse("several indices for unknown tokens need a hash of strings, which ONNX lacks");
    }
    found = Where(Compare("Equal", found, kUnknown), Binary("FloorMod", Cast(x, DType::kInt64), oov_count) + first_oov,
                  found);
  }
  found.width = x.width;
  const int64_t depth = call["pad_to_max_tokens"].Bool() ? call["max_tokens"].Sizes(1)[0] : size;
  return Encode(call, found, depth, call.is_keras3() || gives_indices ? DType::kInt64 : DType::kFloat32);
}

}  // namespace

void RegisterPreprocessingLayers(LayerRegistry& registry) {
  registry.Add("Rescaling", Rescaling).KeepsMask(3);
  registry.Add("Normalization", Normalization).Declares(DeclareStatistics).KeepsMask(3);
  registry.Add("Resizing", Resizing);
  registry.Add("CenterCrop", CenterCrop);
  registry.Add("RandomCrop", RandomCrop);
  registry.Add(
      "RandomBrightness RandomContrast RandomFlip RandomHeight RandomRotation RandomTranslation RandomWidth "
      "RandomZoom AugMix CutMix MixUp RandAugment RandomColorDegeneration RandomColorJitter "
      "RandomElasticTransform RandomErasing RandomGaussianBlur RandomGrayscale RandomHue RandomInvert "
      "RandomPerspective RandomPosterization RandomSaturation RandomSharpness RandomShear Solarization",
      Augmentation);
  registry.Add("CategoryEncoding", CategoryEncoding).AnyFloat();
  registry.Add("Discretization", Discretization).AnyFloat();
  registry.Add("IntegerLookup StringLookup", Lookup).AnyFloat();
}

}  // namespace tf2onnx::keras
