#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/type.h"
#include "tensor/tensor.h"

namespace tf2onnx {

// Booleans are integers, functions are their names, and an empty list of one kind reads as an empty list of any.
class Attr {
 public:
  using Variant = std::variant<int64_t, double, std::string, DType, Tensor, PartialShape, Ints, std::vector<double>,
                               std::vector<std::string>, std::vector<DType>, std::vector<PartialShape>>;

  // NOLINTBEGIN(google-explicit-constructor): attributes are written as {{"axis", 1}, {"mode", "edge"}}.
  Attr(int value);
  Attr(int64_t value);
  Attr(double value);
  Attr(const char* value);
  Attr(std::string_view value);
  Attr(std::string value);
  Attr(DType value);
  Attr(Tensor value);
  Attr(PartialShape value);
  Attr(Ints value);
  Attr(std::vector<double> value);
  Attr(std::vector<std::string> value);
  Attr(std::vector<DType> value);
  Attr(std::vector<PartialShape> value);
  // NOLINTEND(google-explicit-constructor)

  // Out of line, because a variant's members are slow to compile.
  Attr(const Attr& other);
  Attr(Attr&& other) noexcept;
  Attr& operator=(const Attr& other);
  Attr& operator=(Attr&& other) noexcept;
  ~Attr();

  const Variant& variant() const { return value_; }
  template <typename T>
  const T* GetIf() const {
    return std::get_if<T>(&value_);
  }
  bool operator==(const Attr& other) const;

 private:
  Variant value_;
};

// A node's attributes, sorted by name. Getters refuse a wrong kind, and a missing name unless given a fallback.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries);

  const Attr* Find(std::string_view name) const;
  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  Attrs& Set(std::string_view name, Attr value);
  Attrs& Erase(std::string_view name);
  // A copy in which `overrides` are added or replaced.
  Attrs With(const Attrs& overrides) const;

  int64_t Int(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t fallback) const;
  bool Bool(std::string_view name) const { return Int(name) != 0; }
  bool Bool(std::string_view name, bool fallback) const { return Has(name) ? Bool(name) : fallback; }
  double Float(std::string_view name) const;
  double Float(std::string_view name, double fallback) const;
  const std::string& String(std::string_view name) const;
  std::string String(std::string_view name, std::string_view fallback) const;
  DType DataType(std::string_view name) const;
  const Tensor& TensorValue(std::string_view name) const;
  const PartialShape& ShapeValue(std::string_view name) const;
  const Ints& IntList(std::string_view name) const;
  Ints IntList(std::string_view name, Ints fallback) const;
  const std::vector<double>& FloatList(std::string_view name) const;
  const std::vector<std::string>& StringList(std::string_view name) const;
  const std::vector<DType>& DataTypeList(std::string_view name) const;
  const std::vector<PartialShape>& ShapeList(std::string_view name) const;

  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool operator==(const Attrs& other) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace tf2onnx
