#include "support/bytes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "support/descriptor.h"
#include "support/error.h"

namespace tf2onnx {

Bytes Bytes::Own(std::string contents) {
  const auto owner = std::make_shared<const std::string>(std::move(contents));
  return {owner, *owner};
}

Bytes Bytes::MapFile(const std::string& path) { return ReadableFile(path).Map(); }

Bytes Bytes::Slice(size_t offset, size_t size) const {
  if (offset > view_.size() || size > view_.size() - offset) {
    Unreadable("the data is truncated: ", size, " bytes at offset ", offset, " lie past its end, ", view_.size());
  }
  return {owner_, view_.substr(offset, size), is_mapped_};
}

void Bytes::ReleasePages() const {
  if (!is_mapped_ || view_.empty()) return;
  static const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t into_page = reinterpret_cast<uintptr_t>(data()) % page_size;
  madvise(const_cast<char*>(data() - into_page), size() + into_page, MADV_DONTNEED);
}

Buffer::Buffer(size_t size)
    : block_(static_cast<char*>(::operator new(size)), [](char* block) { ::operator delete(block); }), size_(size) {}

Bytes Buffer::Share() && {
  const std::string_view view(block_.get(), size_);
  return {std::move(block_), view};
}

}  // namespace tf2onnx
