#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// The whole public interface of tf2onnx-cpp. It needs C++17.

namespace tf2onnx_cpp {

// Booleans are integers, and element types are ONNX's numbers for them (TensorProto.DataType).
using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

// A tensor of the ONNX graph. It means something only during the handler call that obtained it.
enum class Value : size_t {};

// Gives a handler one TensorFlow node, and builds what replaces it. Its functions throw on misuse; let that pass.
class OpBuilder {
 public:
  virtual const std::vector<Value>& inputs() const = 0;
  // The node's attributes, except for tensors, shapes and lists of types.
  virtual const Attributes& attributes() const = 0;

  // A scalar with the element type of `like`.
  virtual Value Scalar(double number, Value like) = 0;
  // An int64 vector, as for shapes and axes.
  virtual Value Indices(const std::vector<int64_t>& numbers) = 0;
  // Adds a standard op with one output, spelled as in opset 23. It is adapted to the opset in the options.
  virtual Value Op(const std::string& type, const std::vector<Value>& inputs, const Attributes& attributes = {}) = 0;

 protected:
  OpBuilder() = default;
  OpBuilder(const OpBuilder&) = default;
  OpBuilder& operator=(const OpBuilder&) = default;
  ~OpBuilder() = default;
};

// Returns the node's outputs, or throws a std::exception to refuse it. A node in a loop may be handled repeatedly.
using OpHandler = std::function<std::vector<Value>(OpBuilder&)>;

struct Input {
  std::string name;
  std::optional<std::vector<int64_t>> shape{};  // -1 for a dynamic dimension.
};

// Most fields are flags of `tf2onnx-cpp convert`. Empty ones take its defaults.
struct Options {
  std::string model_path{};
  std::string output_path{};  // If empty, the model is returned in Result::model.
  std::optional<int> opset{};
  std::optional<std::string> tags{};
  std::optional<std::string> signature{};
  std::vector<Input> inputs{};
  std::vector<std::string> outputs{};
  std::vector<std::string> inputs_as_nchw{};
  std::vector<std::string> outputs_as_nchw{};
  bool fp16 = false;
  int jobs = 0;
  // By TensorFlow op. These take precedence over the built-in handlers.
  std::map<std::string, OpHandler> handlers{};
  std::string quantize{};  // "int8" or "int4".
  bool parsed_inputs = false;
  std::string target{};  // The runtime to write for, as `tf2onnx-cpp targets` names it.
  // State that an output depends on becomes inputs and outputs. The first of these extends that to all state, and the
  // second starts every run from the saved state instead.
  bool state_as_io = false;
  bool reset_state = false;
  bool dequantize = false;
  std::optional<int> concrete_function{};
  std::vector<std::string> use_default{};
  std::vector<std::string> ignore_default{};
  bool use_graph_names = false;
  std::vector<std::string> rename_inputs{};
  std::vector<std::string> rename_outputs{};
  std::map<std::string, std::vector<std::string>> dim_names{};  // By input. An empty name skips an axis.
  std::string graph_name{};
  bool complex_as_pairs = false;
  std::map<std::string, std::string> custom_ops{};  // From op to domain, which may be empty.
  std::map<std::string, int> extra_opsets{};        // From domain to version.
  bool continue_on_error = false;                   // There may then be a model beside kUnsupported.
  bool large_model = false;                         // Needs `output_path`.
  bool optimize = true;
  std::vector<std::string> disabled_passes{};
  std::string frozen_graph_path{};
  std::string value_map_path{};
};

// The values are the command's exit codes.
enum class Status { kOk = 0, kUnsupported = 1, kBadOptions = 2, kUnreadable = 3, kUnwritable = 4, kBug = 70 };

enum class Severity { kNote, kWarning, kError };

struct Diagnostic {
  Severity severity = Severity::kError;
  std::string message{};
  // The TensorFlow node, as the model spells it. Empty if the message concerns the whole model.
  std::string node{};
  std::string op{};
};

struct Result {
  Status status = Status::kOk;
  std::vector<Diagnostic> diagnostics{};
  std::string model{};  // A serialized ModelProto.
};

// Failures are returned, nothing is printed, and no signal handler is installed. Any number of threads may call this at
// once.
[[nodiscard]] __attribute__((visibility("default"))) Result Convert(const Options& options);

}  // namespace tf2onnx_cpp
