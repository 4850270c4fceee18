#include "schema/target.h"

#include "schema/signature.h"

namespace tf2onnx {
namespace {

const Parameter* MainParameter(std::string_view op, const Signature& signature) {
  const bool first_input_is_auxiliary = op == "Where" || op == "OneHot" || op == "ConstantOfShape";
  return first_input_is_auxiliary || signature.inputs.empty() ? signature.Output(0) : signature.Input(0);
}

}  // namespace

bool Target::Has(std::string_view op) const {
  const Signature* signature = SignatureOf(op, opset_);
  return signature != nullptr && signature->has_kernel;
}

bool Target::Runs(std::string_view op, DType dtype) const {
  const Signature* signature = SignatureOf(op, opset_);
  return signature != nullptr && signature->variables[MainParameter(op, *signature)->variable].runs.Has(dtype);
}

}  // namespace tf2onnx
