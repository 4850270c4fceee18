#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensor/tensor.h"

struct OrtSession;

namespace tf2onnx::cli {

// ONNX Runtime cannot load or run the model.
class RuntimeFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An input or output as the model declares it.
struct Port {
  std::string name;
  DType dtype = DType::kInvalid;
  Ints dims{};  // -1 if dynamic. The runtime reports an unknown rank as a scalar.
  std::vector<std::string> dim_names{};

  bool Fits(const Tensor& tensor) const;
  // "float32[-1,3]"
  std::string TypeText() const;
};

// Loads the library, once, and returns its version. Throws a usage error that says how to provide it.
std::string OnnxRuntimeVersion();

// A model in ONNX Runtime's CPU provider.
class Session {
 public:
  Session(const std::string& path, bool optimize);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // Both lists are in the order of the ports.
  std::vector<Tensor> Run(const std::vector<Tensor>& feeds) const;

 private:
  std::shared_ptr<OrtSession> session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

}  // namespace tf2onnx::cli
