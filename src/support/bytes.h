#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tf2onnx {

// A read-only view that keeps its memory alive: part of a mapped file, or of a heap block.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, std::string_view view, bool is_mapped = false)
      : owner_(std::move(owner)), view_(view), is_mapped_(is_mapped) {}

  static Bytes Own(std::string contents);
  // Throws an unreadable-model error that names the path.
  static Bytes MapFile(const std::string& path);

  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  std::string_view view() const { return view_; }
  bool is_mapped() const { return is_mapped_; }

  // Throws an unreadable-model error if the range is out of bounds.
  Bytes Slice(size_t offset, size_t size) const;
  // `part` lies within view().
  Bytes Slice(std::string_view part) const { return Slice(static_cast<size_t>(part.data() - data()), part.size()); }

  // The bytes must be aligned for T, and this object must outlive the span.
  template <typename T>
  std::span<const T> As() const& {
    return {reinterpret_cast<const T*>(data()), size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> As() const&& = delete;

  // Drops mapped pages from resident memory. They stay readable.
  void ReleasePages() const;

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
  bool is_mapped_ = false;
};

// Uninitialized memory, aligned for any element type, to fill and then share.
class Buffer {
 public:
  explicit Buffer(size_t size);

  char* data() { return block_.get(); }
  size_t size() const { return size_; }
  template <typename T>
  std::span<T> As() {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }
  Bytes Share() &&;

 private:
  std::shared_ptr<char> block_;
  size_t size_;
};

}  // namespace tf2onnx
