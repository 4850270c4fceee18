#include "cli/verify/session.h"

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <cstdlib>

#include "schema/onnx_wire.h"
#include "support/error.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

// Every function used here is in this version of the API, which ONNX Runtime 1.16 introduced.
constexpr uint32_t kApiVersion = 16;

const OrtApiBase& Library() {
  static const OrtApiBase* const base = [] {
    const char* configured = std::getenv("TF2ONNX_ONNXRUNTIME");  // NOLINT(concurrency-mt-unsafe)
    const bool is_configured = configured != nullptr && *configured != '\0';
    const SharedLibrary library({is_configured ? configured : "libonnxruntime.so.1"});
    void* entry = library.Find("OrtGetApiBase");
    if (entry == nullptr) {
      UsageError("verifying needs ONNX Runtime (",
                 library.failure().empty() ? "the library is another one" : Printable(library.failure()),
                 "). Set TF2ONNX_ONNXRUNTIME to the path of libonnxruntime.so; `pip install onnxruntime` puts one in "
                 "onnxruntime/capi");
    }
    return reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  }();
  return *base;
}

const OrtApi& Api() {
  static const OrtApi* const api = Library().GetApi(kApiVersion);
  if (api == nullptr) UsageError("verifying needs ONNX Runtime 1.16 or later, not ", Library().GetVersionString());
  return *api;
}

void Check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = Printable(Api().GetErrorMessage(status));
  Api().ReleaseStatus(status);
  throw RuntimeFailure(message);
}

// Calls a function of the API whose last parameter receives its result.
template <typename Result, typename Function, typename... Arguments>
Result Get(Function function, Arguments... arguments) {
  Result result{};
  Check(function(arguments..., &result));
  return result;
}

template <typename T, typename Function, typename... Arguments>
std::shared_ptr<T> Create(void (*release)(T*), Function function, Arguments... arguments) {
  return {Get<T*>(function, arguments...), release};
}

OrtAllocator* Allocator() { return Get<OrtAllocator*>(Api().GetAllocatorWithDefaultOptions); }

Port Describe(const OrtTensorTypeAndShapeInfo* info) {
  Port port;
  port.dtype = DTypeOfOnnx(Get<ONNXTensorElementDataType>(Api().GetTensorElementType, info));
  port.dims.resize(Get<size_t>(Api().GetDimensionsCount, info));
  Check(Api().GetDimensions(info, port.dims.data(), port.dims.size()));
  std::vector<const char*> names(port.dims.size(), "");
  Check(Api().GetSymbolicDimensions(info, names.data(), names.size()));
  port.dim_names.assign(names.begin(), names.end());
  return port;
}

std::vector<Port> Ports(const OrtSession* session, bool are_inputs) {
  const OrtApi& api = Api();
  const auto count = Get<size_t>(are_inputs ? api.SessionGetInputCount : api.SessionGetOutputCount, session);
  std::vector<Port> ports;
  for (size_t i = 0; i < count; ++i) {
    char* text = Get<char*>(are_inputs ? api.SessionGetInputName : api.SessionGetOutputName, session, i, Allocator());
    const std::string name = text;
    Check(api.AllocatorFree(Allocator(), text));
    const auto type = Create(api.ReleaseTypeInfo,
                             are_inputs ? api.SessionGetInputTypeInfo : api.SessionGetOutputTypeInfo, session, i);
    const auto* info = Get<const OrtTensorTypeAndShapeInfo*>(api.CastTypeInfoToTensorInfo, type.get());
    ports.push_back(info != nullptr ? Describe(info) : Port{});
    if (ports.back().dtype == DType::kInvalid) Refuse("cannot verify a model with the type of ", Quoted(name));
    ports.back().name = name;
  }
  return ports;
}

std::shared_ptr<OrtValue> ToValue(const Tensor& tensor) {
  const auto value = Create(Api().ReleaseValue, Api().CreateTensorAsOrtValue, Allocator(), tensor.dims().data(),
                            tensor.dims().size(), static_cast<ONNXTensorElementDataType>(OnnxTypeOf(tensor.dtype())));
  if (tensor.dtype() == DType::kString) {
    size_t index = 0;
    for (const std::string& text : tensor.ToStrings()) {
      text.copy(Get<char*>(Api().GetResizedStringTensorElementBuffer, value.get(), index++, text.size()), text.size());
    }
  } else if (tensor.size() != 0) {
    auto* data = static_cast<char*>(Get<void*>(Api().GetTensorMutableData, value.get()));
    tensor.ReadBytes().view().copy(data, tensor.byte_size());
  }
  return value;
}

Tensor ToTensor(OrtValue* value) {
  const Port port = Describe(Create(Api().ReleaseTensorTypeAndShapeInfo, Api().GetTensorTypeAndShape, value).get());
  size_t count = 1;
  for (const int64_t dim : port.dims) count *= static_cast<size_t>(dim);
  if (port.dtype != DType::kString) {
    const auto* data = count != 0 ? static_cast<const char*>(Get<void*>(Api().GetTensorMutableData, value)) : "";
    return Tensor::FromBytes(port.dtype, port.dims, Bytes::Own(std::string(data, count * WidthOf(port.dtype))));
  }
  std::vector<std::string> texts(count);
  for (size_t i = 0; i < count; ++i) {
    texts[i].resize(Get<size_t>(Api().GetStringTensorElementLength, value, i));
    Check(Api().GetStringTensorElement(value, texts[i].size(), i, texts[i].data()));
  }
  return Tensor::FromStrings(port.dims, std::move(texts));
}

std::vector<const char*> Names(const std::vector<Port>& ports) {
  std::vector<const char*> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name.c_str());
  return names;
}

}  // namespace

bool Port::Fits(const Tensor& tensor) const {
  return dims.empty() || std::ranges::equal(tensor.dims(), dims, [](int64_t size, int64_t declared) {
           return declared < 0 || size == declared;
         });
}

std::string Port::TypeText() const { return absl::StrCat(dtype, ToString(dims)); }

std::string OnnxRuntimeVersion() {
  Api();
  return Library().GetVersionString();
}

Session::Session(const std::string& path, bool optimize) {
  // Never released: the runtime's own static objects may be gone by then. Errors are returned, so it need not log.
  static const auto* const environment = Get<OrtEnv*>(Api().CreateEnv, ORT_LOGGING_LEVEL_FATAL, "tf2onnx-cpp");
  Check(Api().DisableTelemetryEvents(environment));
  const auto options = Create(Api().ReleaseSessionOptions, Api().CreateSessionOptions);
  if (!optimize) Check(Api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
  Check(Api().AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));
  session_ = Create(Api().ReleaseSession, Api().CreateSession, environment, path.c_str(), options.get());
  inputs_ = Ports(session_.get(), true);
  outputs_ = Ports(session_.get(), false);
}

std::vector<Tensor> Session::Run(const std::vector<Tensor>& feeds) const {
  std::vector<std::shared_ptr<OrtValue>> owners;
  std::vector<const OrtValue*> arguments;
  arguments.reserve(feeds.size());
  for (const Tensor& feed : feeds) arguments.push_back(owners.emplace_back(ToValue(feed)).get());
  std::vector<OrtValue*> results(outputs_.size(), nullptr);
  Check(Api().Run(session_.get(), nullptr, Names(inputs_).data(), arguments.data(), arguments.size(),
                  Names(outputs_).data(), results.size(), results.data()));
  for (OrtValue* result : results) owners.emplace_back(result, Api().ReleaseValue);
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (OrtValue* result : results) tensors.push_back(ToTensor(result));
  return tensors;
}

}  // namespace tf2onnx::cli
