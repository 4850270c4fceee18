#include "import/early_checksums.h"

#include "import/checksum.h"
#include "support/parallel.h"

namespace tf2onnx {

EarlyChecksums::EarlyChecksums(std::vector<Bytes> ranges, int jobs)
    : worker_(InBackground(jobs, [this, ranges = std::move(ranges)] {
        for (const Bytes& range : ranges) {
          if (is_stopped_) break;
          done_.emplace(KeyOf(range), Crc32cOfEach({range}, 1)[0]);
        }
      })) {}

std::map<EarlyChecksums::Key, uint32_t> EarlyChecksums::Stop() {
  is_stopped_ = true;
  worker_.get();
  return std::move(done_);
}

}  // namespace tf2onnx
