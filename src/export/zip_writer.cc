#include "export/zip_writer.h"

#include <exception>
#include <memory>

#include "support/error.h"
#include "support/libarchive.h"

namespace tf2onnx {
namespace {

struct Sink {
  const OutputFile& file;
  uint64_t size = 0;
  std::exception_ptr failure{};  // Exceptions must not pass through libarchive.
};

la_ssize_t Append(archive* /*zip*/, void* context, const void* data, size_t size) {
  Sink& sink = *static_cast<Sink*>(context);
  try {
    sink.file.WriteAt(sink.size, {static_cast<const char*>(data), size});
  } catch (const Error&) {
    sink.failure = std::current_exception();
    return -1;
  }
  sink.size += size;
  return static_cast<la_ssize_t>(size);
}

}  // namespace

uint64_t WriteZip(const std::vector<Weight>& entries, const OutputFile& file,
                  const std::function<void(uint64_t bytes)>& on_written) {
  Sink sink{file};
  const auto discard = [](archive* zip) {
    LIBARCHIVE(archive_write_fail)(zip);  // Or freeing would pad an unfinished entry to its full size.
    LIBARCHIVE(archive_write_free)(zip);
  };
  const std::unique_ptr<archive, decltype(discard)> zip(LIBARCHIVE(archive_write_new)());
  const auto check = [&](la_ssize_t status) {
    if (sink.failure) std::rethrow_exception(sink.failure);
    const char* cause = LIBARCHIVE(archive_error_string)(zip.get());
    if (status < 0) Fail(ErrorKind::kUnwritable, "cannot write the zip archive: ", cause != nullptr ? cause : "");
  };
  check(LIBARCHIVE(archive_write_set_format_zip)(zip.get()));
  check(LIBARCHIVE(archive_write_set_options)(zip.get(), "zip:compression=store,zip:zip64"));
  check(LIBARCHIVE(archive_write_set_bytes_per_block)(zip.get(), 0));
  check(LIBARCHIVE(archive_write_open)(zip.get(), &sink, nullptr, Append, nullptr));
  for (const Weight& entry : entries) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> header(LIBARCHIVE(archive_entry_new)(),
                                                                               LIBARCHIVE(archive_entry_free));
    LIBARCHIVE(archive_entry_set_pathname)(header.get(), entry.name.c_str());
    LIBARCHIVE(archive_entry_set_filetype)(header.get(), AE_IFREG);
    LIBARCHIVE(archive_entry_set_perm)(header.get(), 0644);
    LIBARCHIVE(archive_entry_set_size)(header.get(), static_cast<la_int64_t>(entry.tensor.byte_size()));
    check(LIBARCHIVE(archive_write_header)(zip.get(), header.get()));
    entry.tensor.StreamBytes([&](std::string_view piece) {
      check(LIBARCHIVE(archive_write_data)(zip.get(), piece.data(), piece.size()));
      on_written(piece.size());
    });
  }
  check(LIBARCHIVE(archive_write_close)(zip.get()));
  return sink.size;
}

}  // namespace tf2onnx
