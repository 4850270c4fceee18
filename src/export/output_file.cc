#include "export/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <system_error>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

namespace fs = std::filesystem;

// Removes the temporary files when a signal is about to end the program. Signals that the program handles or ignores
// are left to it.
class InterruptCleanup {
 public:
  static void Add(const char* path) {
    const std::scoped_lock lock(mutex);
    Exchange(nullptr, path);
    if (count++ > 0) return;
    for (const int number : kFatalSignals) Replace(number, SIG_DFL, OnSignal);
    // A file size limit then fails the write instead of ending the program.
    ignores_size_limit = Replace(SIGXFSZ, SIG_DFL, SIG_IGN);
  }

  static void Remove(const char* path) {
    const std::scoped_lock lock(mutex);
    Exchange(path, nullptr);
    if (--count > 0) return;
    for (const int number : kFatalSignals) Replace(number, OnSignal, SIG_DFL);
    if (ignores_size_limit) Replace(SIGXFSZ, SIG_IGN, SIG_DFL);
  }

 private:
  using Handler = void (*)(int);
  // SIGBUS comes when a mapped model is truncated while we read it.
  static constexpr std::array kFatalSignals = {SIGINT, SIGTERM, SIGHUP, SIGBUS};

  static void Exchange(const char* before, const char* after) {
    for (std::atomic<const char*>& slot : paths) {
      const char* expected = before;
      if (slot.compare_exchange_strong(expected, after)) return;
    }
  }

  static bool Replace(int number, Handler before, Handler after) {
    struct sigaction action = {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != before) return false;
    action.sa_handler = after;
    return sigaction(number, &action, nullptr) == 0;
  }

  static void OnSignal(int number) {
    for (const std::atomic<const char*>& slot : paths) {
      if (const char* path = slot.load()) unlink(path);
    }
    (void)std::signal(number, SIG_DFL);
    (void)std::raise(number);
  }

  static inline std::array<std::atomic<const char*>, 64> paths{};
  static inline std::mutex mutex;
  static inline int count = 0;
  static inline bool ignores_size_limit = false;
};

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), destination_(path_) {
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (fs::is_directory(status)) FailWith(EISDIR);
  if (fs::is_fifo(status) || fs::is_socket(status)) FailWith(ESPIPE);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) FailWith(errno);
    return;
  }
  if (const fs::path resolved = fs::canonical(path_, error); !error) destination_ = resolved;

  static std::atomic<int> serial = 0;
  while (descriptor_ < 0) {
    temporary_ = fs::path(destination_).replace_filename(absl::StrCat(".tf2onnx-", getpid(), "-", serial++, ".tmp"));
    InterruptCleanup::Add(temporary_.c_str());
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ >= 0) break;
    const int cause = errno;
    InterruptCleanup::Remove(temporary_.c_str());
    if (cause != EEXIST) FailWith(cause);
  }
  if (fs::exists(status)) fs::permissions(temporary_, status.permissions(), error);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  InterruptCleanup::Remove(temporary_.c_str());
}

void OutputFile::Reserve([[maybe_unused]] uint64_t size) const {
#ifdef __linux__
  if (temporary_.empty() || fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) FailWith(errno);
#endif
}

void OutputFile::WriteAt(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) FailWith(written < 0 ? errno : ENOSPC);
    offset += written;
    bytes.remove_prefix(written);
  }
}

void OutputFile::Close() {
  if (descriptor_ >= 0 && close(std::exchange(descriptor_, -1)) != 0) FailWith(errno);
}

void OutputFile::Publish() {
  Close();
  if (temporary_.empty()) return;
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) FailWith(errno);
  InterruptCleanup::Remove(temporary_.c_str());
  temporary_.clear();
}

void OutputFile::FailWith(int error) const {
  std::string cause = std::generic_category().message(error);
  if (error == ENOENT) cause = "its folder does not exist";
  if (error == EISDIR) cause = "it is a directory; name a file in it";
  if (error == ESPIPE) cause = "it is a pipe or a terminal, not a file";
  Fail(ErrorKind::kUnwritable, "cannot write ", Quoted(path_), ": ", cause);
}

}  // namespace tf2onnx
