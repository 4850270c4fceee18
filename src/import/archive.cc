#include "import/archive.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <map>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/libarchive.h"
#include "support/text.h"

namespace tf2onnx {
namespace {

// Weights hardly compress, so an archive that grows by more than this is built to fill the disk.
constexpr uint64_t kUnpackedAllowance = uint64_t{1} << 30U;
constexpr uint64_t kHighestRatio = 20;
constexpr int kMostEntries = 100'000;
constexpr size_t kLongestName = 1024;
constexpr size_t kAlignment = 64;

// libarchive converts names to the locale's encoding, and drops those that it cannot.
class Utf8Locale {
 public:
  Utf8Locale() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(locale_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (locale_ != nullptr) freelocale(locale_);
  }

 private:
  locale_t locale_;
  locale_t previous_;
};

class NamelessFile {
 public:
  NamelessFile() {
    const char* configured = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
    folder_ = configured != nullptr && *configured != '\0' ? configured : P_tmpdir;
    std::string path = folder_ + "/tf2onnx-XXXXXX";
    descriptor_ = mkstemp(path.data());
    if (descriptor_ < 0) FailToWrite();
    unlink(path.c_str());
  }
  NamelessFile(const NamelessFile&) = delete;
  NamelessFile& operator=(const NamelessFile&) = delete;
  ~NamelessFile() { close(descriptor_); }

  size_t size() const { return size_; }

  void Append(std::string_view data) {
    while (!data.empty()) {
      const ssize_t written = write(descriptor_, data.data(), data.size());
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) FailToWrite();
      data.remove_prefix(written);
      size_ += written;
    }
  }

  Bytes Map() const {
    if (size_ == 0) return {};
    void* address = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (address == MAP_FAILED) FailToWrite();
    const std::shared_ptr<void> mapping(address, [size = size_](void* start) { munmap(start, size); });
    return {mapping, {static_cast<const char*>(address), size_}, true};
  }

 private:
  [[noreturn]] void FailToWrite() const {
    const std::string reason = std::generic_category().message(errno);
    Fail(ErrorKind::kUnwritable, "cannot unpack the archive in ", Quoted(folder_), ": ", reason,
         ". Set TMPDIR to another folder");
  }

  std::string folder_;
  int descriptor_ = -1;
  size_t size_ = 0;
};

class Unpacker {
 public:
  Unpacker(const Bytes& packed, std::string path)
      : packed_(packed),
        path_(std::move(path)),
        reader_(LIBARCHIVE(archive_read_new)(), LIBARCHIVE(archive_read_free)) {
    for (const auto support :
         {LIBARCHIVE(archive_read_support_filter_gzip), LIBARCHIVE(archive_read_support_filter_bzip2),
          LIBARCHIVE(archive_read_support_filter_xz), LIBARCHIVE(archive_read_support_filter_zstd),
          LIBARCHIVE(archive_read_support_format_tar), LIBARCHIVE(archive_read_support_format_raw),
          // Not the streaming reader, which takes a zip that is cut between two entries for a whole one.
          LIBARCHIVE(archive_read_support_format_zip_seekable)}) {
      support(reader_.get());
    }
    if (LIBARCHIVE(archive_read_open_memory)(reader_.get(), packed.data(), packed.size()) < ARCHIVE_WARN) Damaged();
  }

  ArchiveFiles Run() {
    archive_entry* entry = nullptr;
    for (int count = 0;; ++count) {
      const int status = LIBARCHIVE(archive_read_next_header)(reader_.get(), &entry);
      if (status == ARCHIVE_EOF) break;
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) Damaged();
      if (count == kMostEntries) Reject("the archive has more entries than the limit, ", kMostEntries);
      ReadEntry(entry);
    }

    const Bytes unpacked = file_.Map();
    ArchiveFiles files;
    for (const auto& [name, extent] : extents_) files[name] = unpacked.Slice(extent.first, extent.second);
    for (const auto& [name, target] : links_) {
      if (const auto found = files.find(target); found != files.end()) files[name] = found->second;
    }
    return files;
  }

 private:
  template <typename... Parts>
  [[noreturn]] void Reject(const Parts&... parts) const {
    Unreadable("cannot read ", Quoted(path_), ": ", parts...);
  }

  [[noreturn]] void Damaged() const {
    const char* reason = LIBARCHIVE(archive_error_string)(reader_.get());
    Reject("the archive is truncated or damaged", reason != nullptr ? absl::StrCat(" (", Printable(reason), ")") : "",
           ". Was its download interrupted?");
  }

  std::string NameOf(archive_entry* entry) const {
    if (LIBARCHIVE(archive_format)(reader_.get()) == ARCHIVE_FORMAT_RAW) {
      if (LIBARCHIVE(archive_filter_code)(reader_.get(), 0) == ARCHIVE_FILTER_NONE) Damaged();
      const std::string name = BaseName(path_);
      return name.substr(0, name.rfind('.'));
    }
    const char* stored = LIBARCHIVE(archive_entry_pathname)(entry);
    std::string name = stored != nullptr ? stored : "";
    if (name.size() > kLongestName) Reject("an entry's name is longer than the limit, ", kLongestName, " bytes");
    // tar itself reads an absolute name as a relative one.
    name.erase(0, name.find_first_not_of('/'));
    if (ContainedPath("x/" + name) != "x" && ContainedPath(name).empty()) {
      Reject("its entry ", Quoted(name), " would lie outside the archive's folder, which is not allowed");
    }
    return ContainedPath(name);
  }

  // Links are followed only to other entries.
  void ReadEntry(archive_entry* entry) {
    const std::string name = NameOf(entry);
    if (const char* target = LIBARCHIVE(archive_entry_hardlink)(entry)) {
      links_.emplace_back(name, ContainedPath(target));
    } else if (const char* relative = LIBARCHIVE(archive_entry_symlink)(entry)) {
      if (*relative != '/') links_.emplace_back(name, ContainedPath(absl::StrCat(name, "/../", relative)));
    }
    if (LIBARCHIVE(archive_entry_is_encrypted)(entry) != 0) Reject("the archive is encrypted: unpack it first");

    file_.Append(std::string(-file_.size() % kAlignment, '\0'));
    const size_t start = file_.size();
    if (LIBARCHIVE(archive_entry_size)(entry) > static_cast<int64_t>(limit() - start)) TooLarge();
    const auto read = LIBARCHIVE(archive_read_data);
    while (const la_ssize_t size = read(reader_.get(), buffer_.data(), buffer_.size())) {
      if (size < 0) Damaged();
      if (file_.size() + size + kAlignment > limit()) TooLarge();
      file_.Append({buffer_.data(), static_cast<size_t>(size)});
      if (file_.size() / kReleaseInterval != (file_.size() - size) / kReleaseInterval) packed_.ReleasePages();
    }
    if (LIBARCHIVE(archive_entry_filetype)(entry) == AE_IFREG) extents_[name] = {start, file_.size() - start};
  }

  uint64_t limit() const { return kUnpackedAllowance + (kHighestRatio * packed_.size()); }
  [[noreturn]] void TooLarge() const {
    Reject("it unpacks to more than ", HumanBytes(limit()), ", the limit for an archive of ",
           HumanBytes(packed_.size()), ". If you trust it, unpack it first");
  }

  static constexpr size_t kReleaseInterval = size_t{32} << 20U;

  Utf8Locale locale_;
  Bytes packed_;
  std::string path_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  NamelessFile file_;
  Buffer buffer_{size_t{1} << 20U};
  std::map<std::string, std::pair<size_t, size_t>> extents_;  // The offset and size of each entry in `file_`.
  std::vector<std::pair<std::string, std::string>> links_;
};

}  // namespace

ArchiveFiles Unpack(const Bytes& archive, const std::string& path) { return Unpacker(archive, path).Run(); }

}  // namespace tf2onnx
