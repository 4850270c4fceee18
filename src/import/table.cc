#include "import/table.h"

#include <snappy-c.h>

#include "import/checksum.h"
#include "import/wire.h"
#include "support/error.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

constexpr size_t kFooterBytes = 48;
constexpr size_t kTrailerBytes = 5;  // After each block: its compression, and its checksum.
constexpr uint64_t kMagic = 0xDB4775248B80FB57;
// Compression and shared key prefixes both let a small file expand. A million tensors take a quarter of this.
constexpr uint64_t kMostExpandedBytes = uint64_t{1} << 30U;
constexpr uint64_t kEntryOverheadBytes = 128;

// Few indexes are compressed, and loading Snappy would also load the C++ library, which the packages link statically.
void* FindInSnappy(const char* symbol) {
  static const SharedLibrary library({TF2ONNX_LIBRARY_CANDIDATES});
  return library.Require(symbol, ErrorKind::kUnreadable, "it needs Snappy");
}

#define SNAPPY(function) reinterpret_cast<decltype(&(function))>(FindInSnappy(#function))

class TableReader {
 public:
  explicit TableReader(std::string_view file) : file_(file) {}

  Table Read() {
    if (file_.size() < kFooterBytes) Unreadable("it is truncated: an index has at least ", kFooterBytes, " bytes");
    std::string_view footer = file_.substr(file_.size() - kFooterBytes);
    std::string_view magic = footer.substr(kFooterBytes - 8);
    if (TakeFixed(magic, 8) != kMagic)
      Unreadable("it is truncated, or is not a checkpoint's index: its end is missing");
    TakeVarint(footer);  // The offset and size of the meta index, which is unused.
    TakeVarint(footer);

    Table table;
    ForEachEntry(footer, [&](const std::string& /*last_key*/, std::string_view handle) {
      ForEachEntry(
          handle, [&](const std::string& key, std::string_view value) { table.emplace_hint(table.end(), key, value); });
    });
    return table;
  }

 private:
  void Spend(uint64_t bytes) {
    spent_ += bytes;
    if (spent_ > kMostExpandedBytes) Unreadable("the index expands past the limit, ", HumanBytes(kMostExpandedBytes));
  }

  std::string ReadBlock(std::string_view handle) {
    std::string_view rest = file_;
    TakeBytes(rest, TakeVarint(handle));
    const std::string_view stored = TakeBytes(rest, TakeVarint(handle));
    std::string_view trailer = TakeBytes(rest, kTrailerBytes);
    const std::string_view compression = TakeBytes(trailer, 1);
    Spend(stored.size());
    if (MaskedCrc(Crc32c(compression, Crc32c(stored))) != TakeFixed(trailer, 4)) {
      Unreadable("it is corrupt: a block does not match its checksum");
    }
    if (compression[0] == 0) return std::string(stored);

    size_t size = 0;
    if (compression[0] == 1 && SNAPPY(snappy_uncompressed_length)(stored.data(), stored.size(), &size) == SNAPPY_OK) {
      Spend(size);
      std::string block(size, '\0');
      if (SNAPPY(snappy_uncompress)(stored.data(), stored.size(), block.data(), &size) == SNAPPY_OK) return block;
    }
    Unreadable("it is corrupt: a block cannot be decompressed");
  }

  void ForEachEntry(std::string_view handle, const std::function<void(const std::string&, std::string_view)>& visit) {
    const std::string block = ReadBlock(handle);
    if (block.size() < 4) Unreadable("it is corrupt: a block is too short");
    // Restart points end the block. They serve searches, not a scan.
    std::string_view restart_count = std::string_view(block).substr(block.size() - 4);
    const uint64_t restart_bytes = 4 * (TakeFixed(restart_count, 4) + 1);
    if (restart_bytes > block.size()) Unreadable("it is corrupt: a block is too short");

    std::string key;
    for (std::string_view entries(block.data(), block.size() - restart_bytes); !entries.empty();) {
      const uint64_t shared = TakeVarint(entries);
      const uint64_t unshared = TakeVarint(entries);
      const uint64_t value_size = TakeVarint(entries);
      if (shared > key.size()) Unreadable("it is corrupt: a key shares more bytes than the one before it has");
      key.resize(shared);
      key += TakeBytes(entries, unshared);
      Spend(key.size() + kEntryOverheadBytes);
      visit(key, TakeBytes(entries, value_size));
    }
  }

  std::string_view file_;
  uint64_t spent_ = 0;
};

}  // namespace

Table ReadTable(std::string_view file) { return TableReader(file).Read(); }

}  // namespace tf2onnx
