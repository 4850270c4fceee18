#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <map>
#include <utility>
#include <vector>

#include "support/bytes.h"

namespace tf2onnx {

// Computes CRC32Cs on a spare core while a graph is imported, when it is not yet known which weights it reads.
class EarlyChecksums {
 public:
  // A range of a mapped file, by its address and size.
  using Key = std::pair<const char*, size_t>;
  static Key KeyOf(const Bytes& range) { return {range.view().data(), range.size()}; }

  EarlyChecksums(std::vector<Bytes> ranges, int jobs);
  EarlyChecksums(const EarlyChecksums&) = delete;
  EarlyChecksums& operator=(const EarlyChecksums&) = delete;
  ~EarlyChecksums() { is_stopped_ = true; }

  // Finishes the current range, and returns those that are done.
  std::map<Key, uint32_t> Stop();

 private:
  std::atomic<bool> is_stopped_ = false;
  std::map<Key, uint32_t> done_;
  std::future<void> worker_;  // Last, since its destructor waits for the thread that uses the others.
};

}  // namespace tf2onnx
