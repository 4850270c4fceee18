#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <set>
#include <string_view>
#include <vector>

#include "fuzz_support.h"

// Runs a fuzz target once on each file, and on the files of each folder. libFuzzer's flags are ignored.

namespace {

constexpr unsigned kMostSeconds = 60;  // Tells a hang from a busy machine.
constexpr int64_t kMostMemory = int64_t{2} << 30U;

int64_t PeakMemory() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

}  // namespace

int main(int argc, char** argv) try {
  std::set<std::filesystem::path> paths;
  for (const std::string_view argument : std::vector<std::string_view>(argv + 1, argv + argc)) {
    if (std::filesystem::is_directory(argument)) {
      paths.insert(std::filesystem::directory_iterator(argument), {});
    } else if (!argument.starts_with('-')) {
      paths.emplace(argument);
    }
  }
  for (const std::filesystem::path& path : paths) {
    std::cerr << path.string() << '\n';
    const tf2onnx::Bytes input = tf2onnx::Bytes::MapFile(path);
    alarm(kMostSeconds);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
    if (PeakMemory() > kMostMemory) tf2onnx::Bug("it took more than 2 GiB");
  }
  if (paths.empty()) tf2onnx::UsageError("there are no inputs");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
