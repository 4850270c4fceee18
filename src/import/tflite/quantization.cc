#include "import/tflite/quantization.h"

#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace tf2onnx::tflite {
namespace {

// TRANSPOSE_CONV has the result's shape first, and then its filter, image and bias.
void SettleBias(Subgraph& subgraph, const Operator& layer) {
  const bool is_transposed = layer.name == "TRANSPOSE_CONV";
  const size_t position = is_transposed ? 3 : 2;
  if (layer.inputs.size() <= position || Contains(layer.inputs, kOmitted)) return;
  const std::optional<Quantization>& input = subgraph.tensors[layer.inputs[is_transposed ? 2 : 0]].quantization;
  std::optional<Quantization> grid = subgraph.tensors[layer.inputs[1]].quantization;
  TensorInfo& bias = subgraph.tensors[layer.inputs[position]];
  if (!input || !grid || !IsInteger(bias.dtype) || bias.quantization) return;
  if (grid->scales.size() > 1 && bias.dims != Ints{std::ssize(grid->scales)}) return;
  for (double& scale : grid->scales) scale *= input->scales[0];
  bias.quantization = {grid->scales, Ints(grid->scales.size(), 0)};
}

}  // namespace

Attrs AttrsOf(const Quantization& grid) {
  return {{"scales", grid.scales}, {"zero_points", grid.zero_points}, {"axis", grid.axis}};
}

std::optional<Range> RangeOf(const TensorInfo& tensor) {
  if (!tensor.quantization || tensor.quantization->scales.size() != 1) return std::nullopt;
  const auto real = [&grid = *tensor.quantization](double stored) {
    return (stored - static_cast<double>(grid.zero_points[0])) * grid.scales[0];
  };
  return Range{real(LowestOf(tensor.dtype)), real(HighestOf(tensor.dtype))};
}

bool ImpliesActivation(const TensorInfo& result, std::string_view activation) {
  static const std::map<std::string_view, Range> kClamps = {
      {"RELU", {0, std::numeric_limits<double>::infinity()}}, {"RELU6", {0, 6}}, {"RELU_N1_TO_1", {-1, 1}}};
  const auto clamp = kClamps.find(activation);
  const std::optional<Range> range = RangeOf(result);
  if (clamp == kClamps.end() || !range || !result.quantization) return false;
  const double slack = result.quantization->scales[0] / 2;
  return range->lowest > clamp->second.lowest - slack && range->highest < clamp->second.highest + slack;
}

std::optional<Quantization> SharedQuantization(const Subgraph& subgraph, const Operator& op) {
  const TensorInfo* first = nullptr;
  for (const int64_t index : Concatenated(op.inputs, op.outputs)) {
    if (index == kOmitted || !subgraph.tensors[index].quantization) continue;
    const TensorInfo& tensor = subgraph.tensors[index];
    if (first == nullptr) first = &tensor;
    if (!RangeOf(tensor) || tensor.quantization != first->quantization || tensor.dtype != first->dtype) return {};
  }
  return first ? first->quantization : Quantization();
}

void SettleWideIntegers(Subgraph& subgraph) {
  static const std::set<std::string_view> kLayers = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED",
                                                     "TRANSPOSE_CONV"};
  static const std::set<std::string_view> kOthers = {"BATCH_MATMUL", "DEQUANTIZE", "LSTM",
                                                     "QUANTIZE",     "SVDF",       "UNIDIRECTIONAL_SEQUENCE_LSTM"};
  std::vector<bool> holds_numbers(subgraph.tensors.size());
  for (const Operator& op : subgraph.operators) {
    if (kLayers.contains(op.name)) {
      SettleBias(subgraph, op);
    } else if (!kOthers.contains(op.name)) {
      continue;
    }
    const Ints tensors = Concatenated(op.inputs, op.outputs);
    for (size_t i = op.name == "TRANSPOSE_CONV" ? 1 : 0; i < tensors.size(); ++i) {
      if (tensors[i] != kOmitted) holds_numbers[tensors[i]] = true;
    }
  }
  for (size_t i = 0; i < holds_numbers.size(); ++i) {
    if (WidthOf(subgraph.tensors[i].dtype) > 2 && !holds_numbers[i]) subgraph.tensors[i].quantization.reset();
  }
}

bool HasUnsignedForm(const TensorInfo& tensor) {
  return tensor.dtype == DType::kInt8 && !tensor.is_variable && tensor.quantization.has_value();
}

TensorInfo UnsignedForm(const TensorInfo& tensor) {
  TensorInfo form;
  form.dtype = DType::kUInt8;
  form.quantization = tensor.quantization;
  if (!form.quantization) return form;
  for (int64_t& zero_point : form.quantization->zero_points) zero_point += kUnsignedOffset;
  return form;
}

Tensor UnsignedForm(const Tensor& constant) {
  return Tensor::Deferred(DType::kUInt8, constant.dims(), {constant}, [](const std::vector<Tensor>& sources) {
    std::string bytes(sources[0].ReadBytes().view());
    for (char& byte : bytes) byte = static_cast<char>(byte + kUnsignedOffset);
    return Tensor::FromBytes(DType::kUInt8, sources[0].dims(), Bytes::Own(std::move(bytes)));
  });
}

}  // namespace tf2onnx::tflite
