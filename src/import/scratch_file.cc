#include "import/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx {

ScratchFile::ScratchFile() {
  const char* configured = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  folder_ = configured != nullptr && *configured != '\0' ? configured : P_tmpdir;
  std::string path = folder_ + "/tf2onnx-XXXXXX";
  descriptor_ = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor_ < 0) FailToWrite();
  unlink(path.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::Append(std::string_view data) {
  if (!WriteAllAt(descriptor_, size_, data)) FailToWrite();
  size_ += data.size();
}

Bytes ScratchFile::Map() const {
  const std::optional<Bytes> contents = MapDescriptor(descriptor_, size_);
  if (!contents) FailToWrite();
  return *contents;
}

void ScratchFile::FailToWrite() const {
  const std::string reason = std::generic_category().message(errno);
  Fail(ErrorKind::kUnwritable, "cannot unpack the archive in ", Quoted(folder_), ": ", reason,
       ". Set TMPDIR to another folder");
}

}  // namespace tf2onnx
