#include "fuzz_support.h"
#include "import/bundle.h"
#include "import/checksum.h"
#include "import/table.h"
#include "schema/onnx_wire.h"

// A checkpoint's index and data. Checksums would reject nearly every changed index, so the first file is also taken as
// a block, ending in its compression byte, and sealed into a valid table. A file "slice" holds a slice to ask for.

namespace tf2onnx::fuzz {
namespace {

std::string Varint(size_t value) { return Message().Int(1, static_cast<int64_t>(value)).bytes().substr(1); }

std::string Fixed(uint64_t value, size_t width) {
  std::string bytes;
  for (; bytes.size() < width; value >>= 8U) bytes += static_cast<char>(value & 0xFFU);
  return bytes;
}

// Returns the block's handle.
std::string AppendBlock(std::string_view block, std::string& table) {
  const std::string handle = Varint(table.size()) + Varint(block.size() - 1);
  absl::StrAppend(&table, block, Fixed(MaskedCrc(Crc32c(block)), 4));
  return handle;
}

std::string Sealed(std::string_view block) {
  std::string table;
  const std::string handle = AppendBlock(block, table);
  // One entry with an empty key, no restart points, and no compression.
  const std::string index = absl::StrCat(Fixed(0, 2), Varint(handle.size()), handle, Fixed(0, 5));
  std::string footer = Fixed(0, 2) + AppendBlock(index, table);
  footer.resize(40);
  return absl::StrCat(table, footer, Fixed(0xDB4775248B80FB57, 8));
}

}  // namespace

void FuzzOne(std::string_view input) {
  ArchiveFiles files = SplitFiles(input, "ckpt.index");
  Bytes& index = files.at("ckpt.index");
  if (index.size() == 0) return;
  if (!Accepts([&] { ReadTable(index.view()); })) index = Bytes::Own(Sealed(index.view()));
  const std::string slice(files["slice"].view());

  Bundle bundle(Folder("model", files), "ckpt");
  for (const auto& entry : ReadTable(index.view())) {
    Accepts([&] { ReadElements(bundle.Read(entry.first)); });
    if (!slice.empty()) Accepts([&] { ReadElements(bundle.Read(entry.first, slice)); });
  }
  Accepts([&] { bundle.KeyOfObject(1); });
  bundle.VerifyChecksums(1);
}

}  // namespace tf2onnx::fuzz
