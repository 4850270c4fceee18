#include "import/checksum.h"

#include <absl/crc/crc32c.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/parallel.h"

namespace tf2onnx {
namespace {

constexpr size_t kPieceBytes = size_t{8} << 20U;

uint32_t Joined(uint32_t first, uint32_t second, size_t second_size) {
  return static_cast<uint32_t>(absl::ConcatCrc32c(absl::crc32c_t{first}, absl::crc32c_t{second}, second_size));
}

#ifdef __x86_64__
// abseil uses the CRC instruction only if it was compiled for SSE4.2, which distributions' builds are not. Three
// independent lanes hide the instruction's latency. Consumes all of `data` but a short tail.
__attribute__((target("sse4.2"))) uint32_t HardwareCrc(std::string_view& data, uint32_t so_far) {
  const size_t lane = data.size() / 24 * 8;
  uint64_t first = ~so_far;
  uint64_t second = UINT32_MAX;
  uint64_t third = UINT32_MAX;
  for (const char *at = data.data(), *end = at + lane; at < end; at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, at, 8);
    first = __builtin_ia32_crc32di(first, word);
    std::memcpy(&word, at + lane, 8);
    second = __builtin_ia32_crc32di(second, word);
    std::memcpy(&word, at + (2 * lane), 8);
    third = __builtin_ia32_crc32di(third, word);
  }
  data.remove_prefix(3 * lane);
  const auto finished = [](uint64_t state) { return ~static_cast<uint32_t>(state); };
  return Joined(Joined(finished(first), finished(second), lane), finished(third), lane);
}
#endif

}  // namespace

uint32_t Crc32c(std::string_view data, uint32_t so_far) {
#ifdef __x86_64__
  if (data.size() >= 4096 && __builtin_cpu_supports("sse4.2")) so_far = HardwareCrc(data, so_far);
#endif
  return static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t{so_far}, data));
}

std::vector<uint32_t> Crc32cOfEach(const std::vector<Bytes>& ranges, int jobs) {
  struct Piece {
    size_t range;
    Bytes bytes;
    uint32_t crc = 0;
  };
  std::vector<Piece> pieces;
  for (size_t i = 0; i < ranges.size(); ++i) {
    for (size_t at = 0; at < ranges[i].size(); at += kPieceBytes) {
      pieces.push_back({i, ranges[i].Slice(at, std::min(kPieceBytes, ranges[i].size() - at))});
    }
  }
  ParallelFor(pieces.size(), jobs, [&](size_t i) {
    pieces[i].crc = Crc32c(pieces[i].bytes.view());
    pieces[i].bytes.ReleasePages();
  });
  std::vector<uint32_t> crcs(ranges.size());
  for (const Piece& piece : pieces) crcs[piece.range] = Joined(crcs[piece.range], piece.crc, piece.bytes.size());
  return crcs;
}

uint32_t MaskedCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xA282EAD8U; }

}  // namespace tf2onnx
