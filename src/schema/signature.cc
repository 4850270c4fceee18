#include "schema/signature.h"

#include <absl/container/node_hash_map.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>

#include "schema/libonnx.h"
#include "schema/target.h"

namespace tf2onnx {
namespace {

// A row holds from its opset up to the op's next row. Type variables that it leaves out take every type.
struct KernelRow {
  std::string_view op;
  int since_opset;
  const char* types;  // "T=float32,float64 T1=bool", or null if there is no kernel.
};

constexpr auto kKernels = std::to_array<KernelRow>({
#include "schema/cpu_kernels.inc"
});

const char* KernelTypes(std::string_view op, int opset) {
  const char* types = nullptr;
  for (const KernelRow& row : std::ranges::equal_range(kKernels, op, {}, &KernelRow::op)) {
    if (row.since_opset <= opset) types = row.types;
  }
  return types;
}

void AddKernelTypes(std::string_view op, int opset, Signature& signature) {
  const char* types = SplitDomain(op).domain.empty() ? KernelTypes(op, opset) : "";
  if (types == nullptr) return;
  signature.has_kernel = true;
  for (TypeVariable& variable : signature.variables) {
    variable.runs = variable.allowed;
    variable.runs.Remove(DType::kComplex64);
    variable.runs.Remove(DType::kComplex128);
  }
  for (const std::string_view entry : absl::StrSplit(types, ' ', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(entry, '=');
    DTypeSet listed;
    for (const std::string_view name : absl::StrSplit(parts.second, ',')) {
      listed.Add(DTypeNamed(name).value_or(DType::kInvalid));
    }
    for (TypeVariable& variable : signature.variables) {
      if (variable.name == parts.first) variable.runs.KeepOnly(listed);
    }
  }
}

const Parameter* ParameterAt(const std::vector<Parameter>& parameters, size_t index) {
  if (index < parameters.size()) return &parameters[index];
  return !parameters.empty() && parameters.back().is_variadic ? &parameters.back() : nullptr;
}

}  // namespace

const Parameter* Signature::Input(size_t index) const { return ParameterAt(inputs, index); }
const Parameter* Signature::Output(size_t index) const { return ParameterAt(outputs, index); }

const Signature* SignatureOf(std::string_view op, int opset) {
  static std::mutex mutex;
  static std::map<int, absl::node_hash_map<std::string, std::optional<Signature>>> cache;
  const std::scoped_lock lock(mutex);
  auto [entry, is_new] = cache[opset].try_emplace(op);
  std::optional<Signature>& signature = entry->second;
  if (is_new) {
    signature = ReadSchema(op, opset);
    if (signature) AddKernelTypes(op, opset, *signature);
  }
  return signature ? &*signature : nullptr;
}

int FirstOpsetWith(std::string_view op, int opset) {
  for (; opset <= kCanonicalOpset; ++opset) {
    if (Target(opset).Has(op)) return opset;
  }
  return 0;
}

QualifiedOp SplitDomain(std::string_view op) {
  const size_t dot = op.rfind('.');
  if (dot == std::string_view::npos) return {{}, op};
  return {op.substr(0, dot), op.substr(dot + 1)};
}

}  // namespace tf2onnx
