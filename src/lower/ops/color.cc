// Colour spaces and adjustments. The last axis holds three channels.

#include "lower/registry.h"
#include "lower/shared/numerics.h"

namespace tf2onnx {
namespace {

// Each has a last axis of size 1.
struct Hsv {
  Value* hue;
  Value* saturation;
  Value* value;
  Value* chroma;  // The brightest channel less the darkest.
};

Hsv ToHsv(Builder& b, Value* image) {
  const Values rgb = b.Split(image, -1, {1, 1, 1});
  Value* value = b.Op("Max", rgb);
  Value* chroma = b.Sub(value, b.Op("Min", rgb));
  const auto near = [&](int primary) {
    return b.Add(b.Div(b.Sub(rgb[(primary + 1) % 3], rgb[(primary + 2) % 3]), chroma), 2 * primary);
  };
  Value* sixths = near(2);
  for (const int primary : {1, 0}) {
    Value* candidate = near(primary);
    sixths = b.Where(b.Less(rgb[primary], value), sixths, candidate);
  }
  Value* hue = b.Div(sixths, 6);
  hue = b.Where(b.Greater(chroma, 0), hue, 0);
  hue = b.Add(hue, b.Cast(b.Less(hue, 0), hue->dtype()));
  Value* saturation = b.Div(chroma, value);
  return {hue, b.Where(b.Greater(value, 0), saturation, 0), value, chroma};
}

Value* ToRgb(Builder& b, Value* hue, Value* value, Value* chroma) {
  // How far each channel falls below the brightest is a clipped triangle over the hue.
  const auto channels = [&](double red, double green, double blue) {
    return FloatVector(b, hue->dtype(), {red, green, blue});
  };
  Value* distance = b.Abs(b.Sub(b.Mul(hue, 6), channels(3, 2, 4)));
  Value* drop = b.Clip(b.Add(b.Mul(distance, channels(-1, 1, 1)), channels(2, -1, -1)), 0, 1);
  return b.Sub(value, b.Mul(chroma, drop));
}

Value* RgbToHsv(Builder& b, Value* image) {
  const Hsv hsv = ToHsv(b, image);
  return b.Concat({hsv.hue, hsv.saturation, hsv.value}, -1);
}

Value* HsvToRgb(Builder& b, Value* image) {
  const Values hsv = b.Split(image, -1, {1, 1, 1});
  return ToRgb(b, hsv[0], hsv[2], b.Mul(hsv[1], hsv[2]));
}

Value* AdjustHue(Builder& b, Value* image, Value* delta) {
  const Hsv hsv = ToHsv(b, image);
  Value* hue = b.Add(hsv.hue, delta);
  return ToRgb(b, b.Sub(hue, b.Floor(hue)), hsv.value, hsv.chroma);
}

Value* AdjustSaturation(Builder& b, Value* image, Value* factor) {
  const Hsv hsv = ToHsv(b, image);
  return ToRgb(b, hsv.hue, hsv.value, b.Mul(b.Clip(b.Mul(hsv.saturation, factor), 0, 1), hsv.value));
}

Value* AdjustContrast(Builder& b, Value* image, Value* factor) {
  Value* mean = b.Reduce("ReduceMean", image, {-3, -2}, true);
  return b.Add(b.Mul(b.Sub(image, mean), factor), mean);
}

}  // namespace

void RegisterColorOps(Registry& registry) {
  registry.Add("RGBToHSV", InFloat32(Unary(RgbToHsv)));
  registry.Add("HSVToRGB", InFloat32(Unary(HsvToRgb)));
  registry.Add("AdjustHue", InFloat32(Binary(AdjustHue)));
  registry.Add("AdjustSaturation", InFloat32(Binary(AdjustSaturation)));
  registry.Add("AdjustContrastv2", InFloat32(Binary(AdjustContrast)));
}

}  // namespace tf2onnx
