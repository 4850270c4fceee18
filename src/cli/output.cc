#include "cli/output.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <iostream>

#include "export/output_file.h"
#include "support/error.h"
#include "support/text.h"

namespace tf2onnx::cli {
namespace {

constexpr std::string_view kStrictPrefix = "--strict allows no warning";

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsTerminal() { return isatty(STDERR_FILENO) != 0 && Environment("TERM") != "dumb"; }

}  // namespace

void PrintMessages(std::string_view lines) {
  if (!IsTerminal() || !Environment("NO_COLOR").empty()) {
    std::cerr << lines;
    return;
  }
  const std::string coloured =
      absl::StrReplaceAll(absl::StrCat("\n", lines), {{"\nerror:", "\n\033[1;31merror:\033[0m"},
                                                      {"\nwarning:", "\n\033[1;33mwarning:\033[0m"},
                                                      {"\nnote:", "\n\033[1;36mnote:\033[0m"}});
  std::cerr << coloured.substr(1);
}

void Flush(std::ostream& stream) {
  errno = 0;
  if (stream.flush()) return;
  // The cause of an earlier failure is no longer known.
  const std::string cause = errno == 0 ? "is it closed, or its disk full?" : std::generic_category().message(errno);
  stream.clear();
  Fail(ErrorKind::kUnwritable, "cannot write to standard ", &stream == &std::cout ? "output" : "error", ": ", cause);
}

void CreateFolders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) Fail(ErrorKind::kUnwritable, "cannot create ", Quoted(path), ": ", error.message());
}

void WriteTextFile(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.WriteAt(0, text);
  file.Publish();
}

std::string StrictFailure(size_t warning_count, std::string_view first_warning) {
  return absl::StrCat(kStrictPrefix, warning_count > 1 ? absl::StrCat("; the first of ", warning_count) : "", ": ",
                      Printable(first_warning));
}

bool IsStrictFailure(std::string_view error) { return error.starts_with(kStrictPrefix); }

std::string ShellWord(std::string_view word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:,=").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

ProgressLine::ProgressLine() : is_on_terminal_(IsTerminal()), next_update_(NowInSeconds() + 1) {}

void ProgressLine::Show(uint64_t done, uint64_t total, std::string_view text) {
  constexpr size_t kWidth = 30;
  if (!is_on_terminal_ || NowInSeconds() < next_update_) return;
  next_update_ = NowInSeconds() + 0.1;
  is_shown_ = true;
  const size_t filled = std::min(kWidth, done * kWidth / std::max<uint64_t>(total, 1));
  std::cerr << absl::StrCat("\r\033[K[", std::string(filled, '#'), std::string(kWidth - filled, '.'), "] ", text);
}

void ProgressLine::Clear() {
  if (is_shown_) std::cerr << "\r\033[K";
  is_shown_ = false;
}

double NowInSeconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace tf2onnx::cli
