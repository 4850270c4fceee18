#include "tensor/tensor.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <cstring>

#include "support/error.h"
#include "tensor/transpose.h"

namespace tf2onnx {

struct TensorStorage {
  Bytes bytes{};
  std::vector<std::string> strings{};
  bool is_splat = false;

  Tensor::Recipe recipe{};
  std::vector<Tensor> sources{};
  int recipe_count = 0;  // How many recipes one read runs.
  Ints perm{};           // Set if the recipe transposes sources[0].
};

namespace {

// Tensors up to this size are compared by content and never deferred.
constexpr int64_t kSmallElements = 4096;
// Bounds both the depth of recursion and the work that shared sources repeat.
constexpr int kMostRecipes = 24;
constexpr size_t kStreamPiece = size_t{8} << 20U;

Bytes Repeat(const Bytes& element, size_t byte_size) {
  Buffer buffer(byte_size);
  if (byte_size > 0) std::memcpy(buffer.data(), element.data(), element.size());
  for (size_t filled = element.size(); filled < byte_size; filled *= 2) {
    std::memcpy(buffer.data() + filled, buffer.data(), std::min(filled, byte_size - filled));
  }
  return std::move(buffer).Share();
}

Bytes Aligned(const Bytes& bytes, int width) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % std::min(width, 8) == 0) return bytes;
  Buffer copy(bytes.size());
  std::memcpy(copy.data(), bytes.data(), bytes.size());
  if (bytes.size() > kStreamPiece) bytes.ReleasePages();
  return std::move(copy).Share();
}

}  // namespace

Tensor::Tensor() : Tensor(DType::kFloat32, {0}, {}) {}

Tensor::Tensor(DType dtype, Ints dims, TensorStorage storage)
    : dtype_(dtype),
      dims_(std::move(dims)),
      size_(CheckedProduct(dims_)),
      storage_(std::make_shared<const TensorStorage>(std::move(storage))) {
  if (size_ > INT64_MAX / 16) Refuse("shape ", ToString(dims_), " is too large");
}

Tensor Tensor::FromBytes(DType dtype, Ints dims, Bytes bytes) {
  if (WidthOf(dtype) == 0) Refuse("a tensor of ", dtype, " cannot be stored as plain bytes");
  const size_t given = bytes.size();
  Tensor tensor(dtype, std::move(dims), {.bytes = std::move(bytes)});
  if (given != tensor.byte_size()) {
    Refuse(dtype, ToString(tensor.dims_), " needs ", tensor.byte_size(), " bytes, but has ", given);
  }
  return tensor;
}

Tensor Tensor::FromStrings(Ints dims, std::vector<std::string> values) {
  if (CheckedProduct(dims) != std::ssize(values)) Refuse(values.size(), " strings do not fill shape ", ToString(dims));
  return {DType::kString, std::move(dims), {.strings = std::move(values)}};
}

Tensor Tensor::Splat(const Tensor& element, Ints dims) {
  if (element.size() != 1) Bug("a splat needs one element, not ", element.size());
  TensorStorage storage{.is_splat = true};
  if (element.dtype() == DType::kString) {
    storage.strings = element.ToStrings();
  } else {
    storage.bytes = element.ReadBytes();
  }
  return {element.dtype(), std::move(dims), std::move(storage)};
}

Tensor Tensor::Deferred(DType dtype, Ints dims, std::vector<Tensor> sources, Recipe compute) {
  int recipe_count = 1;
  for (const Tensor& source : sources) recipe_count += source.storage_->recipe_count;
  if (dtype == DType::kString || CheckedProduct(dims) <= kSmallElements || recipe_count > kMostRecipes) {
    return compute(sources).Reshaped(std::move(dims));
  }
  return {dtype,
          std::move(dims),
          {.recipe = std::move(compute), .sources = std::move(sources), .recipe_count = recipe_count}};
}

bool Tensor::is_splat() const { return storage_->is_splat; }
bool Tensor::is_deferred() const { return storage_->recipe != nullptr; }
bool Tensor::IsSmall() const { return size_ <= kSmallElements; }

Bytes Tensor::ReadBytes() const {
  if (dtype_ == DType::kString) Refuse("expected numbers, not strings");
  if (size_ == 0) return {};
  if (is_splat()) return Repeat(storage_->bytes, byte_size());
  if (!is_deferred()) return Aligned(storage_->bytes, WidthOf(dtype_));

  const Tensor result = storage_->recipe(storage_->sources);
  if (result.dtype_ != dtype_ || result.size_ != size_) Bug("a deferred tensor's recipe gave another type or size");
  for (const Tensor& source : storage_->sources) {
    if (!source.IsSmall()) source.storage_->bytes.ReleasePages();
  }
  return result.ReadBytes();
}

void Tensor::StreamBytes(const std::function<void(std::string_view)>& sink) const {
  if (is_splat() && dtype_ != DType::kString) {
    const Bytes piece = Repeat(storage_->bytes, std::min(byte_size(), kStreamPiece));
    for (size_t done = 0; done < byte_size(); done += piece.size()) sink(piece.view().substr(0, byte_size() - done));
    return;
  }
  const Bytes bytes = is_deferred() ? ReadBytes() : storage_->bytes;
  for (size_t done = 0; done < bytes.size(); done += kStreamPiece) {
    const Bytes piece = bytes.Slice(done, std::min(kStreamPiece, bytes.size() - done));
    sink(piece.view());
    if (!IsSmall()) piece.ReleasePages();
  }
}

std::vector<std::string> Tensor::ToStrings() const {
  if (dtype_ != DType::kString) Refuse("expected strings, not ", dtype_);
  return is_splat() ? std::vector<std::string>(size_, storage_->strings[0]) : storage_->strings;
}

Tensor Tensor::FirstElement() const {
  if (size_ == 0) Refuse("expected a value, but the tensor is empty");
  if (dtype_ == DType::kString) return FromStrings({}, {storage_->strings[0]});
  return FromBytes(dtype_, {}, (is_deferred() ? ReadBytes() : storage_->bytes).Slice(0, WidthOf(dtype_)));
}

std::optional<double> Tensor::UniformValue() const {
  if (size_ == 0 || WidthOf(dtype_) == 0 || IsComplex(dtype_)) return std::nullopt;
  if (!is_splat()) {
    if (!IsSmall()) return std::nullopt;
    const std::string_view bytes = storage_->bytes.view();
    if (!bytes.starts_with(bytes.substr(WidthOf(dtype_)))) return std::nullopt;
  }
  return FirstElement().ToDoubles()[0];
}

Tensor Tensor::Reshaped(Ints dims) const {
  if (CheckedProduct(dims) != size_) Refuse("cannot reshape ", ToString(dims_), " to ", ToString(dims));
  Tensor result = *this;
  result.dims_ = std::move(dims);
  return result;
}

Tensor Tensor::Transposed(const Ints& perm) const {
  if (std::ssize(perm) != rank() || !IsPermutation(perm)) {
    Refuse(ToString(perm), " does not permute shape ", ToString(dims_));
  }
  const Ints dims = Permuted(dims_, perm);
  if (is_splat() || KeepsElementOrder(dims_, perm)) return Reshaped(dims);
  if (!storage_->perm.empty() && Permuted(storage_->sources[0].dims_, storage_->perm) == dims_) {
    return storage_->sources[0].Transposed(Permuted(storage_->perm, perm));
  }
  if (dtype_ == DType::kString) {
    return FromStrings(dims,
                       Permuted(ToStrings(), Int64Vector(Iota(0, size_)).Reshaped(dims_).Transposed(perm).ToInts()));
  }

  Tensor result = Deferred(dtype_, dims, {*this}, [perm](const std::vector<Tensor>& sources) {
    const Tensor& source = sources[0];
    const Bytes bytes = source.is_deferred() ? source.ReadBytes() : source.storage_->bytes;
    Buffer buffer(bytes.size());
    TransposeBytes(bytes.data(), buffer.data(), WidthOf(source.dtype_), source.dims_, perm);
    return FromBytes(source.dtype_, Permuted(source.dims_, perm), std::move(buffer).Share());
  });
  if (!result.is_deferred()) return result;
  TensorStorage storage = *result.storage_;
  storage.perm = perm;
  return {dtype_, dims, std::move(storage)};
}

bool Tensor::IsSameAs(const Tensor& other) const {
  if (dtype_ != other.dtype_ || dims_ != other.dims_) return false;
  if (storage_ == other.storage_) return true;
  if (!IsSmall()) return is_splat() && other.is_splat() && FirstElement().IsSameAs(other.FirstElement());
  if (dtype_ == DType::kString) return ToStrings() == other.ToStrings();
  return ReadBytes().view() == other.ReadBytes().view();
}

size_t Tensor::Hash() const {
  const size_t type_hash = absl::HashOf(dtype_, dims_);
  if (!IsSmall()) return is_splat() ? type_hash ^ FirstElement().Hash() : absl::HashOf(type_hash, storage_.get());
  if (dtype_ == DType::kString) return absl::HashOf(type_hash, ToStrings());
  return absl::HashOf(type_hash, ReadBytes().view());
}

}  // namespace tf2onnx
