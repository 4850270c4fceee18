#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace tf2onnx::cli {

// To standard error. On a terminal, and unless NO_COLOR is set, "error:", "warning:" and "note:" are coloured.
void PrintMessages(std::string_view lines);

// Throws an unwritable-output error if anything sent to standard output or error has been lost, as on a full disk.
void Flush(std::ostream& stream);

void CreateFolders(const std::string& path);
// The file appears complete or not at all.
void WriteTextFile(const std::string& path, std::string_view text);

// The error that --strict makes of warnings, and whether an error is that one.
std::string StrictFailure(size_t warning_count, std::string_view first_warning);
bool IsStrictFailure(std::string_view error);

// Quoted, if a POSIX shell needs that.
std::string ShellWord(std::string_view word);

// A bar on standard error that appears after a second, and only on a terminal.
class ProgressLine {
 public:
  ProgressLine();
  bool is_on_terminal() const { return is_on_terminal_; }
  void Show(uint64_t done, uint64_t total, std::string_view text);
  void Clear();

 private:
  bool is_on_terminal_;
  bool is_shown_ = false;
  double next_update_;
};

// On a clock that never goes back.
double NowInSeconds();

}  // namespace tf2onnx::cli
