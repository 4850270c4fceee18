#include "import/tflite/builtins.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <utility>

#include "import/graph_proto.h"
#include "support/error.h"
#include "tf/op_def.h"

namespace tf2onnx::tflite {
namespace {

using enum Numbers;

// A builtin that is not listed, or has no op here, is "tflite.NAME".
const std::map<std::string_view, Translation>& Builtins() {
  static const std::map<std::string_view, Translation> kBuiltins = {
      {"ABS", {"Abs"}},
      {"ADD", {"AddV2"}},
      {"ADD_N", {"AddN"}},
      {"ARG_MAX", {"ArgMax", kReal, {1}}},
      {"ARG_MIN", {"ArgMin", kReal, {1}}},
      {"ASSIGN_VARIABLE", {"AssignVariableOp", kMoved}},
      {"ATAN2", {"Atan2"}},
      {"BATCH_MATMUL", {"BatchMatMulV3"}},
      {"BATCH_TO_SPACE_ND", {"BatchToSpaceND", kMoved}},
      {"BIDIRECTIONAL_SEQUENCE_LSTM", {.numbers = kFloat, .state = {35, 36, 37, 38}}},
      {"BIDIRECTIONAL_SEQUENCE_RNN", {.numbers = kFloat, .state = {4, 8}}},
      {"BITCAST", {"Bitcast", kStored}},
      {"BITWISE_XOR", {"BitwiseXor", kStored}},
      {"BROADCAST_ARGS", {"BroadcastArgs"}},
      {"BROADCAST_TO", {"BroadcastTo", kMoved}},
      {"BUCKETIZE", {"Bucketize"}},
      {"CAST", {"Cast", kStored}},
      {"CEIL", {"Ceil"}},
      {"COMPLEX_ABS", {"ComplexAbs"}},
      {"COS", {"Cos"}},
      {"CUMSUM", {"Cumsum", kReal, {1}}},
      {"DENSIFY", {"Identity", kMoved}},
      {"DEPTH_TO_SPACE", {"DepthToSpace", kMoved}},
      {"DEQUANTIZE", {"Cast"}},
      {"DILATE", {.numbers = kMoved, .scalars = {2}}},
      {"DIV", {"Div"}},
      {"DYNAMIC_UPDATE_SLICE", {"XlaDynamicUpdateSlice", kMoved}},
      {"ELU", {"Elu"}},
      {"EQUAL", {"Equal"}},
      {"EXP", {"Exp"}},
      {"EXPAND_DIMS", {"ExpandDims", kMoved, {1}}},
      {"FAKE_QUANT", {"FakeQuantWithMinMaxArgs"}},
      {"FILL", {"Fill", kMoved, {1}}},
      {"FLOOR", {"Floor"}},
      {"FLOOR_DIV", {"FloorDiv"}},
      {"FLOOR_MOD", {"FloorMod"}},
      {"GATHER", {.numbers = kMoved}},
      {"GATHER_ND", {"GatherNd", kMoved}},
      {"GREATER", {"Greater"}},
      {"GREATER_EQUAL", {"GreaterEqual"}},
      {"HASHTABLE_FIND", {"LookupTableFindV2", kStored, {2}}},
      {"HASHTABLE_IMPORT", {"LookupTableImportV2", kStored}},
      {"IMAG", {"Imag"}},
      {"LEAKY_RELU", {.op = "LeakyRelu", .attrs = {{"alpha", 0.0}}}},
      {"LESS", {"Less"}},
      {"LESS_EQUAL", {"LessEqual"}},
      {"LOCAL_RESPONSE_NORMALIZATION", {"LRN"}},
      {"LOG", {"Log"}},
      {"LOGICAL_AND", {"LogicalAnd"}},
      {"LOGICAL_NOT", {"LogicalNot"}},
      {"LOGICAL_OR", {"LogicalOr"}},
      {"LOGISTIC", {"Sigmoid"}},
      {"LOG_SOFTMAX", {"LogSoftmax"}},
      {"LSTM", {.numbers = kFloat, .state = {18, 19}}},
      {"MATRIX_DIAG", {"MatrixDiag"}},
      {"MATRIX_SET_DIAG", {"MatrixSetDiag", kMoved}},
      {"MAXIMUM", {"Maximum"}},
      {"MEAN", {"Mean"}},
      {"MINIMUM", {"Minimum"}},
      {"MIRROR_PAD", {"MirrorPad", kMoved}},
      {"MUL", {"Mul"}},
      {"MULTINOMIAL", {"Multinomial", kReal, {1}}},
      {"NEG", {"Neg"}},
      {"NOT_EQUAL", {"NotEqual"}},
      {"ONE_HOT", {"OneHot", kMoved, {1, 2, 3}, {{"axis", 0}}}},
      {"PACK", {"Pack", kMoved}},
      {"PAD", {.numbers = kMoved}},
      {"PADV2", {"PadV2", kMoved, {2}}},
      {"POW", {"Pow"}},
      {"QUANTIZE", {"Identity"}},
      {"RANDOM_STANDARD_NORMAL", {"RandomStandardNormal"}},
      {"RANDOM_UNIFORM", {"RandomUniform"}},
      {"RANGE", {"Range", kReal, {0, 1, 2}}},
      {"RANK", {"Rank", kMoved}},
      {"READ_VARIABLE", {"ReadVariableOp", kMoved}},
      {"REAL", {"Real"}},
      {"REDUCE_ALL", {"All"}},
      {"REDUCE_ANY", {"Any"}},
      {"REDUCE_MAX", {"Max"}},
      {"REDUCE_MIN", {"Min"}},
      {"REDUCE_PROD", {"Prod"}},
      {"RELU", {"Relu"}},
      {"RELU6", {"Relu6"}},
      {"RESHAPE", {.numbers = kMoved}},
      {"RESIZE_BILINEAR", {"ResizeBilinear"}},
      {"RESIZE_NEAREST_NEIGHBOR", {"ResizeNearestNeighbor"}},
      {"REVERSE_SEQUENCE", {"ReverseSequence", kMoved}},
      {"REVERSE_V2", {"ReverseV2", kMoved}},
      {"RFFT2D", {"RFFT2D"}},
      {"RIGHT_SHIFT", {"RightShift", kStored}},
      {"RNN", {.numbers = kFloat, .state = {4}}},
      {"ROUND", {"Round"}},
      {"RSQRT", {"Rsqrt"}},
      {"SCATTER_ND", {"ScatterNd"}},
      {"SEGMENT_SUM", {"SegmentSum"}},
      {"SELECT", {.numbers = kMoved}},
      {"SELECT_V2", {"SelectV2", kMoved}},
      {"SHAPE", {"Shape", kMoved}},
      {"SIGN", {"Sign"}},
      {"SIN", {"Sin"}},
      {"SLICE", {"Slice", kMoved}},
      {"SPACE_TO_BATCH_ND", {"SpaceToBatchND"}},
      {"SPACE_TO_DEPTH", {"SpaceToDepth", kMoved}},
      {"SPARSE_TO_DENSE", {"SparseToDense", kMoved, {3}}},
      {"SPLIT", {"Split", kMoved, {0}}},
      {"SPLIT_V", {"SplitV", kMoved, {2}}},
      {"SQRT", {"Sqrt"}},
      {"SQUARE", {"Square"}},
      {"SQUARED_DIFFERENCE", {"SquaredDifference"}},
      {"SQUEEZE", {"Squeeze", kMoved}},
      {"STRIDED_SLICE", {.numbers = kMoved}},
      {"SUB", {"Sub"}},
      {"SUM", {"Sum"}},
      {"SVDF", {.numbers = kFloat, .state = {4}}},
      {"TANH", {"Tanh"}},
      {"TILE", {"Tile", kMoved}},
      {"TOPK_V2", {"TopKV2", kReal, {1}}},
      {"TRANSPOSE", {"Transpose", kMoved}},
      {"UNIDIRECTIONAL_SEQUENCE_LSTM", {.numbers = kFloat, .state = {18, 19}}},
      {"UNIDIRECTIONAL_SEQUENCE_RNN", {.numbers = kFloat, .state = {4}}},
      {"UNIQUE", {"Unique", kMoved}},
      {"UNPACK", {"Unpack", kMoved}},
      {"UNSORTED_SEGMENT_MAX", {"UnsortedSegmentMax", kReal, {2}}},
      {"UNSORTED_SEGMENT_MIN", {"UnsortedSegmentMin", kReal, {2}}},
      {"UNSORTED_SEGMENT_PROD", {"UnsortedSegmentProd", kReal, {2}}},
      {"UNSORTED_SEGMENT_SUM", {"UnsortedSegmentSum", kReal, {2}}},
      {"WHERE", {"Where", kStored}},
      {"ZEROS_LIKE", {"ZerosLike"}},
  };
  return kBuiltins;
}

// MediaPipe's ops hold a C struct of int32 fields: the padding, and then these.
Attrs ReadWindowStruct(const Operator& op, std::initializer_list<std::string_view> fields) {
  std::vector<int32_t> words(fields.size() + 1);
  if (op.custom_options.size() < words.size() * sizeof(int32_t)) Refuse("its options are too short");
  std::memcpy(words.data(), op.custom_options.data(), words.size() * sizeof(int32_t));
  Attrs attrs = {{"padding", words[0] == 1 ? "SAME" : "VALID"}};
  size_t next = 1;
  for (const std::string_view field : fields) attrs.Set(field, words[next++]);
  return attrs;
}

Translation TranslationOfCustom(const Operator& op) {
  const std::string own = "tflite." + op.name;
  if (op.name == "TFLite_Detection_PostProcess") return {own, kFloat, {}, ReadFlexMap(op.custom_options)};
  if (op.name == "Convolution2DTransposeBias") return {own, kReal, {}, ReadWindowStruct(op, {"stride_w", "stride_h"})};
  if (op.name == "MaxPoolingWithArgmax2D" || op.name == "MaxUnpooling2D") {
    return {own, kReal, {}, ReadWindowStruct(op, {"stride_w", "stride_h", "filter_w", "filter_h", "clamp"})};
  }
  if (op.name.starts_with("Flex")) {
    tf::NodeDef node = ParseNodeDef(ReadFlexNode(op.custom_options));
    if (!node.defect.empty()) Refuse(node.defect);
    return {std::move(node.op), kStored, {}, std::move(node.attrs)};
  }
  // TFLite's own kernels of these two follow TensorFlow. Any other namesake runs code that the file does not hold.
  const bool is_tensorflow = op.name == "AudioSpectrogram" || op.name == "Mfcc";
  const bool is_taken = tf::FindOpDef(op.name) != nullptr || op.name.find('.') != std::string::npos;
  return {is_taken && !is_tensorflow ? "custom." + op.name : op.name, kStored, {}, ReadFlexMap(op.custom_options)};
}

}  // namespace

Translation TranslationOf(const Operator& op) {
  if (op.is_custom) return TranslationOfCustom(op);
  if (op.name == "LSTM" && op.options.Bool("is_basic", false)) return {"tflite.BASIC_LSTM", kFloat, {}, {}, {1, 4}};
  const auto found = Builtins().find(op.name);
  Translation translation = found == Builtins().end() ? Translation() : found->second;
  if (translation.op.empty()) translation.op = "tflite." + op.name;
  return translation;
}

}  // namespace tf2onnx::tflite
