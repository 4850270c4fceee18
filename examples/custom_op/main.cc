// Converts a model that may hold the custom op ScaledTanh: custom_op MODEL OUTPUT

#include <tf2onnx_cpp/convert.h>

#include <iostream>

namespace {

// scale * tanh(x)
std::vector<tf2onnx_cpp::Value> ScaledTanh(tf2onnx_cpp::OpBuilder& b) {
  const tf2onnx_cpp::Value x = b.inputs().at(0);
  const double scale = std::get<double>(b.attributes().at("scale"));
  return {b.Op("Mul", {b.Op("Tanh", {x}), b.Scalar(scale, x)})};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: custom_op MODEL OUTPUT\n";
    return 2;
  }
  tf2onnx_cpp::Options options;
  options.model_path = argv[1];
  options.output_path = argv[2];
  options.handlers["ScaledTanh"] = ScaledTanh;

  const tf2onnx_cpp::Result result = tf2onnx_cpp::Convert(options);
  for (const tf2onnx_cpp::Diagnostic& diagnostic : result.diagnostics) {
    std::cerr << diagnostic.node << (diagnostic.node.empty() ? "" : ": ") << diagnostic.message << "\n";
  }
  return static_cast<int>(result.status);
}
