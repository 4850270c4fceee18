#include "ir/attr.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

template <typename T>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<std::vector<T>> = true;

bool IsEmptyList(const Attr& attr) {
  return std::visit(
      []<typename T>(const T& value) {
        if constexpr (kIsList<T>) return value.empty();
        return false;
      },
      attr.variant());
}

template <typename T>
const T& Get(const Attrs& attrs, std::string_view name, std::string_view kind) {
  const Attr* attr = attrs.Find(name);
  if (attr == nullptr) Refuse("attribute ", Quoted(name), " is missing");
  if (const T* value = attr->GetIf<T>()) return *value;
  if constexpr (kIsList<T>) {
    static const T empty;
    if (IsEmptyList(*attr)) return empty;
  }
  Refuse("attribute ", Quoted(name), " is not ", kind);
}

}  // namespace

Attr::Attr(int value) : value_(int64_t{value}) {}
Attr::Attr(int64_t value) : value_(value) {}
Attr::Attr(double value) : value_(value) {}
Attr::Attr(const char* value) : value_(std::string(value)) {}
Attr::Attr(std::string_view value) : value_(std::string(value)) {}
Attr::Attr(std::string value) : value_(std::move(value)) {}
Attr::Attr(DType value) : value_(value) {}
Attr::Attr(Tensor value) : value_(std::move(value)) {}
Attr::Attr(PartialShape value) : value_(std::move(value)) {}
Attr::Attr(Ints value) : value_(std::in_place_type<Ints>, std::move(value)) {}
Attr::Attr(std::vector<double> value) : value_(std::move(value)) {}
Attr::Attr(std::vector<std::string> value) : value_(std::move(value)) {}
Attr::Attr(std::vector<DType> value) : value_(std::move(value)) {}
Attr::Attr(std::vector<PartialShape> value) : value_(std::move(value)) {}
Attr::Attr(const Attr& other) = default;
Attr::Attr(Attr&& other) noexcept = default;
Attr& Attr::operator=(const Attr& other) = default;
Attr& Attr::operator=(Attr&& other) noexcept = default;
Attr::~Attr() = default;

bool Attr::operator==(const Attr& other) const {
  return std::visit(
      [&]<typename T>(const T& value) {
        const T* other_value = other.GetIf<T>();
        if constexpr (std::is_same_v<T, Tensor>) {
          return other_value != nullptr && value.IsSameAs(*other_value);
        } else {
          return other_value != nullptr && value == *other_value;
        }
      },
      value_);
}

Attrs::Attrs(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) Set(name, value);
}

const Attr* Attrs::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

Attrs& Attrs::Set(std::string_view name, Attr value) {
  const auto place = std::ranges::lower_bound(entries_, name, std::less<>(), &Entry::first);
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
  return *this;
}

Attrs& Attrs::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
  return *this;
}

Attrs Attrs::With(const Attrs& overrides) const {
  Attrs result = *this;
  for (const auto& [name, value] : overrides) result.Set(name, value);
  return result;
}

bool Attrs::operator==(const Attrs& other) const { return entries_ == other.entries_; }

int64_t Attrs::Int(std::string_view name) const { return Get<int64_t>(*this, name, "an integer"); }
int64_t Attrs::Int(std::string_view name, int64_t fallback) const { return Has(name) ? Int(name) : fallback; }
double Attrs::Float(std::string_view name) const { return Get<double>(*this, name, "a float"); }
double Attrs::Float(std::string_view name, double fallback) const { return Has(name) ? Float(name) : fallback; }
const std::string& Attrs::String(std::string_view name) const { return Get<std::string>(*this, name, "a string"); }
DType Attrs::DataType(std::string_view name) const { return Get<DType>(*this, name, "a type"); }
const Tensor& Attrs::TensorValue(std::string_view name) const { return Get<Tensor>(*this, name, "a tensor"); }
const PartialShape& Attrs::ShapeValue(std::string_view name) const { return Get<PartialShape>(*this, name, "a shape"); }
const Ints& Attrs::IntList(std::string_view name) const { return Get<Ints>(*this, name, "a list of integers"); }

std::string Attrs::String(std::string_view name, std::string_view fallback) const {
  return Has(name) ? String(name) : std::string(fallback);
}

Ints Attrs::IntList(std::string_view name, Ints fallback) const {
  if (Has(name)) return IntList(name);
  return fallback;
}

const std::vector<double>& Attrs::FloatList(std::string_view name) const {
  return Get<std::vector<double>>(*this, name, "a list of floats");
}

const std::vector<std::string>& Attrs::StringList(std::string_view name) const {
  return Get<std::vector<std::string>>(*this, name, "a list of strings");
}

const std::vector<DType>& Attrs::DataTypeList(std::string_view name) const {
  return Get<std::vector<DType>>(*this, name, "a list of types");
}

const std::vector<PartialShape>& Attrs::ShapeList(std::string_view name) const {
  return Get<std::vector<PartialShape>>(*this, name, "a list of shapes");
}

}  // namespace tf2onnx
