#include "lower/shared/complex.h"

namespace tf2onnx {

DType PartType(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

Parts ComplexParts(Builder& b, Value* z) {
  if (!IsComplex(z->dtype())) return {z, b.FillLike(z, 0)};
  if (const Node* node = z->ProducerIf("internal.Complex")) return {node->input(0), node->input(1)};
  const Tensor* tensor = z->constant();
  if (!tensor) Refuse("this complex value cannot be split into its real and imaginary parts");
  const Ints dims = Concatenated(tensor->dims(), {2});
  return Deinterleave(b, b.Constant(Tensor::FromBytes(PartType(z->dtype()), dims, tensor->ReadBytes())));
}

Value* MakeComplex(Builder& b, const Parts& parts) {
  Type type = Refined(parts.re->type(), parts.im->type());
  type.dtype = type.dtype == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
  return b.Opaque("internal.Complex", {parts.re, parts.im}, {}, {type})->output();
}

Value* Interleave(Builder& b, const Parts& parts) { return b.Stack({parts.re, parts.im}, -1); }

Parts Deinterleave(Builder& b, Value* pairs) { return {b.Gather(pairs, 0, -1), b.Gather(pairs, 1, -1)}; }

}  // namespace tf2onnx
